/* An upstream DNS server. It alone among our addresses may have a zone, as in fe80::1%eth0. */
#pragma once

#include <net/if.h>
#include <stdint.h>
#include <sys/socket.h>

#include "address.h"
#include "base/error.h"
#include "base/inet.h"

/* Has no implicit padding. */
struct name_server {
    struct address address;
    char zone[IF_NAMESIZE]; /* an interface's name or index, for a link-local address alone */
    uint32_t ifindex;       /* as name_server_find_link() left it */
    uint16_t port;
    uint16_t padding;
};

struct name_server_text {
    char text[sizeof(struct inet_text) + IF_NAMESIZE];
};

/* ADDR, ADDR:PORT or [ADDR]:PORT, where an IPv6 ADDR may end in %ZONE. Returns 0 or -EINVAL. */
int name_server_parse(const char *text, struct name_server *server);
struct name_server_text name_server_format(const struct name_server *server);

/* Call it for each use: an interface that is made again has a new index. */
void name_server_find_link(struct name_server *server);

socklen_t name_server_to_sockaddr(const struct name_server *server,
                                  struct sockaddr_storage *storage);

/* Whether a query could leave for it now. Sends nothing. */
int name_server_check(const struct name_server *server, struct error *why);
