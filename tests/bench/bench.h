/* What the benchmark's client and server share. */
#pragma once

#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdint.h>
#include <sys/socket.h>

enum {
    PORT_DNS = 53,
    PORT_TLS = 443,
    PORT_ECHO = 7000,
    PORT_SINK = 7001,
    DNS_HEADER_SIZE = 12,
    DNS_MESSAGE_SIZE = 512,
    BULK_SIZE = 128 * 1024,
};

static inline struct sockaddr_in endpoint(const char *address, uint16_t port)
{
    struct sockaddr_in result = {.sin_family = AF_INET, .sin_port = htons(port)};

    if (inet_pton(AF_INET, address, &result.sin_addr) != 1)
        errx(2, "not an IPv4 address: %s", address);
    return result;
}

static inline int open_socket(int type)
{
    const int fd = socket(AF_INET, type, 0);

    if (fd < 0)
        err(1, "socket");
    if (type == SOCK_STREAM)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}
