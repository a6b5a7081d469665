#include "base/name_server.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "verdict.h"

int name_server_parse(const char *text, struct name_server *server)
{
    const size_t start = strcspn(text, "%");
    const size_t length = text[start] ? strcspn(text + start, *text == '[' ? "]" : ":") : 0;
    AUTO_FREE char *plain = xasprintf("%.*s%s", (int)start, text, text + start + length);

    *server = (struct name_server){.port = DNS_PORT};
    if (inet_parse_endpoint(plain, &server->address, &server->port) < 0)
        return -EINVAL;
    if (!length)
        return 0;

    /* Outside brackets nothing can follow a zone, and inside them nothing of the address. */
    if (length == 1 || length > IF_NAMESIZE || address_is_v4(&server->address) ||
        text[start + length] != (*text == '[' ? ']' : '\0'))
        return -EINVAL;
    for (size_t i = 1; i < length; i++)
        if (text[start + i] <= ' ' || text[start + i] > '~' || text[start + i] == ']')
            return -EINVAL;

    /* The kernel ignores the zone of any other address. */
    if (address_is_link_local(&server->address))
        memcpy(server->zone, text + start + 1, length - 1);
    return 0;
}

struct name_server_text name_server_format(const struct name_server *server)
{
    struct name_server_text out;

    if (*server->zone)
        snprintf(out.text, sizeof(out.text), "[%.45s%%%.15s]:%u",
                 inet_format(&server->address).text, server->zone, server->port);
    else
        snprintf(out.text, sizeof(out.text), "%s",
                 inet_format_endpoint(&server->address, server->port).text);
    return out;
}

void name_server_find_link(struct name_server *server)
{
    server->ifindex = *server->zone ? if_nametoindex(server->zone) : 0;
    if (!server->ifindex && !server->zone[strspn(server->zone, "0123456789")])
        server->ifindex = (uint32_t)strtoul(server->zone, NULL, 10);
}

socklen_t name_server_to_sockaddr(const struct name_server *server,
                                  struct sockaddr_storage *storage)
{
    const socklen_t size = inet_to_sockaddr(&server->address, server->port, storage);

    if (storage->ss_family == AF_INET6)
        memcpy((char *)storage + offsetof(struct sockaddr_in6, sin6_scope_id), &server->ifindex,
               sizeof(server->ifindex));
    return size;
}

int name_server_check(const struct name_server *server, struct error *why)
{
    struct name_server linked = *server;
    struct sockaddr_storage peer;

    name_server_find_link(&linked);
    if (address_is_link_local(&server->address) && !*server->zone)
        return error_set(why, -EINVAL, "a link-local address needs its interface, as in %s%%eth0",
                         inet_format(&server->address).text);
    if (*server->zone && !linked.ifindex)
        return error_set(why, -ENODEV, "there is no interface %s", server->zone);

    const socklen_t size = name_server_to_sockaddr(&linked, &peer);
    AUTO_CLOSE const int fd = socket(peer.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (fd < 0 || connect(fd, (struct sockaddr *)&peer, size) < 0)
        return error_errno(why, -errno, "it cannot be reached");
    return 0;
}
