/* What the benchmark's clients and servers share. */
#pragma once

#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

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

static inline int bound_socket(int type, const char *address, uint16_t port)
{
    const struct sockaddr_in local = endpoint(address, port);
    const int fd = open_socket(type);

    if (bind(fd, (const struct sockaddr *)&local, sizeof(local)) < 0 ||
        (type == SOCK_STREAM && listen(fd, SOMAXCONN) < 0))
        err(1, "port %u", port);
    return fd;
}

static inline double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Of type A. Returns its size. */
static inline size_t write_query(uint8_t *message, const char *name)
{
    size_t size = DNS_HEADER_SIZE;

    memcpy(message, (uint8_t[DNS_HEADER_SIZE]){0, 1, 1, 0, 0, 1}, DNS_HEADER_SIZE);
    while (*name) {
        const size_t length = strcspn(name, ".");

        message[size++] = (uint8_t)length;
        memcpy(message + size, name, length);
        size += length;
        name += length + (name[length] == '.');
    }
    memcpy(message + size, (uint8_t[]){0, 0, 1, 0, 1}, 5);
    return size + 5;
}

static inline bool has_address(const uint8_t *reply)
{
    return (reply[3] & 0xf) == 0 && reply[7] != 0;
}

/* Of type A, for the name in the question. Returns the reply's new size. */
static inline size_t add_record(uint8_t *reply, size_t size, struct in_addr address)
{
    static const uint8_t record[] = {0xc0, DNS_HEADER_SIZE, 0, 1, 0, 1, 0, 0, 14, 16, 0, 4};

    reply[7]++;
    memcpy(reply + size, record, sizeof(record));
    memcpy(reply + size + sizeof(record), &address, sizeof(address));
    return size + sizeof(record) + sizeof(address);
}

/* Turns a query, longer than a header, into its reply. Returns the size, or 0 for no reply. */
static inline size_t answer(uint8_t *message, size_t size, struct in_addr address)
{
    const char *name = (const char *)message + DNS_HEADER_SIZE;
    const size_t end = DNS_HEADER_SIZE + strnlen(name, size - DNS_HEADER_SIZE) + 5;

    if (end > size)
        return 0;
    memcpy(message + 2, (uint8_t[]){0x81, 0x80, 0, 1, 0, 0, 0, 0, 0, 0}, 10);
    return message[end - 3] == 1 ? add_record(message, end, address) : end;
}

static inline SSL_CTX *server_context(const char *pem)
{
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());

    if (SSL_CTX_use_certificate_file(context, pem, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_use_PrivateKey_file(context, pem, SSL_FILETYPE_PEM) != 1)
        errx(1, "no certificate and key in %s", pem);
    SSL_CTX_set_num_tickets(context, 0);
    return context;
}

static inline void echo_over_tls(SSL_CTX *context, int fd)
{
    SSL *session = SSL_new(context);
    char byte;

    SSL_set_fd(session, fd);
    if (SSL_accept(session) == 1)
        while (SSL_read(session, &byte, 1) == 1)
            SSL_write(session, &byte, 1);
    SSL_free(session);
}

/* Of 10.20.0.0/16, which the far side of the isolation row owns. */
static inline struct in_addr nth_address(unsigned long number)
{
    return (struct in_addr){htonl((10U << 24 | 20U << 16) + 1 + number % 65000)};
}
