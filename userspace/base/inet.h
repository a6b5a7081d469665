/* Addresses and protocols as text and as socket addresses. */
#pragma once

#include <netinet/in.h>
#include <stdint.h>
#include <sys/socket.h>

#include "address.h"

struct inet_text {
    char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
};

/* Strict: no leading zeros, short forms or zone. Returns 0 or -EINVAL. */
int inet_parse(const char *text, struct address *address);

/* ADDR, ADDR:PORT or [ADDR]:PORT. Leaves `port` alone when the text has none. */
int inet_parse_endpoint(const char *text, struct address *address, uint16_t *port);

struct inet_text inet_format(const struct address *address);
struct inet_text inet_format_endpoint(const struct address *address, uint16_t port);

/* "tcp", "udp", "icmp" (for ICMPv6 too), or the protocol's number. */
struct inet_text inet_format_protocol(uint8_t protocol);

/* `family` is AF_INET or AF_INET6, and `bytes` an in_addr or an in6_addr. */
struct address inet_from_bytes(int family, const void *bytes);

socklen_t inet_to_sockaddr(const struct address *address, uint16_t port,
                           struct sockaddr_storage *storage);

/* With `port` 0, sets it to the one that the kernel chose. Returns 0 or a negative errno. */
int inet_bind(int fd, const struct address *address, uint16_t *port);
