#include "base/inet.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int inet_parse(const char *text, struct address *address)
{
    __be32 v4;

    if (inet_pton(AF_INET, text, &v4) == 1) {
        *address = address_from_v4(v4);
        return 0;
    }
    return inet_pton(AF_INET6, text, address->bytes) == 1 ? 0 : -EINVAL;
}

static int parse_port(const char *text, uint16_t *port)
{
    char *end;
    const unsigned long value = strtoul(text, &end, 10);

    if (*text < '1' || *text > '9' || *end || value > UINT16_MAX)
        return -EINVAL;
    *port = (uint16_t)value;
    return 0;
}

int inet_parse_endpoint(const char *text, struct address *address, uint16_t *port)
{
    if (inet_parse(text, address) == 0)
        return 0;

    const bool bracketed = *text == '[';
    const char *host = text + bracketed;
    const char *end = strchr(host, bracketed ? ']' : ':');
    char copy[INET6_ADDRSTRLEN];

    if (!end || (size_t)(end - host) >= sizeof(copy))
        return -EINVAL;
    snprintf(copy, sizeof(copy), "%.*s", (int)(end - host), host);
    if (inet_parse(copy, address) < 0)
        return -EINVAL;
    end += bracketed;
    if (!*end)
        return 0;
    return *end == ':' ? parse_port(end + 1, port) : -EINVAL;
}

struct inet_text inet_format(const struct address *address)
{
    struct inet_text out;

    if (address_is_v4(address))
        inet_ntop(AF_INET, &address->words[3], out.text, sizeof(out.text));
    else
        inet_ntop(AF_INET6, address->bytes, out.text, sizeof(out.text));
    return out;
}

struct inet_text inet_format_endpoint(const struct address *address, uint16_t port)
{
    struct inet_text out;

    snprintf(out.text, sizeof(out.text), address_is_v4(address) ? "%.45s:%u" : "[%.45s]:%u",
             inet_format(address).text, port);
    return out;
}

struct inet_text inet_format_protocol(uint8_t protocol)
{
    struct inet_text out;

    switch (protocol) {
    case IPPROTO_TCP:
        return (struct inet_text){"tcp"};
    case IPPROTO_UDP:
        return (struct inet_text){"udp"};
    case IPPROTO_ICMP:
    case IPPROTO_ICMPV6:
        return (struct inet_text){"icmp"};
    default:
        snprintf(out.text, sizeof(out.text), "%u", protocol);
        return out;
    }
}

struct address inet_from_bytes(int family, const void *bytes)
{
    struct address address = address_from_v4(0);

    if (family == AF_INET)
        memcpy(&address.words[3], bytes, sizeof(address.words[3]));
    else
        memcpy(address.bytes, bytes, sizeof(address.bytes));
    return address;
}

socklen_t inet_to_sockaddr(const struct address *address, uint16_t port,
                           struct sockaddr_storage *storage)
{
    if (address_is_v4(address)) {
        const struct sockaddr_in v4 = {
            .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {address->words[3]}};

        memcpy(storage, &v4, sizeof(v4));
        return sizeof(v4);
    }

    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};

    memcpy(&v6.sin6_addr, address->bytes, sizeof(v6.sin6_addr));
    memcpy(storage, &v6, sizeof(v6));
    return sizeof(v6);
}

int inet_bind(int fd, const struct address *address, uint16_t *port)
{
    union {
        struct sockaddr_storage storage;
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } local = {0};
    socklen_t size = inet_to_sockaddr(address, *port, &local.storage);

    if (bind(fd, &local.any, size) < 0 || getsockname(fd, &local.any, &size) < 0)
        return -errno;
    *port = ntohs(address_is_v4(address) ? local.v4.sin_port : local.v6.sin6_port);
    return 0;
}
