/*
 * Usage: serve DNS_ADDRESS ANSWER PEM
 * The benchmark's far side: echo, sink and TLS servers that take one client at a time, and a DNS
 * server. A name that starts with a digit gets one of 128 addresses, and any other gets ANSWER.
 */
#include <ctype.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "bench.h"

struct service {
    uint16_t port;
    void (*handle)(int fd);
    int listener;
};

static SSL_CTX *tls;

static void echo(int fd)
{
    char buffer[256];
    ssize_t size;

    while ((size = read(fd, buffer, sizeof(buffer))) > 0 && write(fd, buffer, size) == size)
        continue;
}

static void sink(int fd)
{
    static char buffer[BULK_SIZE];

    while (read(fd, buffer, sizeof(buffer)) > 0)
        continue;
}

static void greet(int fd)
{
    SSL *session = SSL_new(tls);
    char byte;

    SSL_set_fd(session, fd);
    if (SSL_accept(session) == 1)
        while (SSL_read(session, &byte, 1) == 1)
            SSL_write(session, &byte, 1);
    SSL_free(session);
}

static void *accept_clients(void *context)
{
    const struct service *service = context;
    int fd;

    while ((fd = accept(service->listener, NULL, NULL)) >= 0) {
        service->handle(fd);
        close(fd);
    }
    err(1, "accept");
}

static int bound_socket(int type, const char *address, uint16_t port)
{
    const struct sockaddr_in local = endpoint(address, port);
    const int fd = open_socket(type);

    if (bind(fd, (const struct sockaddr *)&local, sizeof(local)) < 0 ||
        (type == SOCK_STREAM && listen(fd, SOMAXCONN) < 0))
        err(1, "port %u", port);
    return fd;
}

/* Turns a query into its reply, in place. Returns the size, or 0 for no reply. */
static size_t answer(uint8_t *message, size_t size, struct in_addr address)
{
    static const uint8_t record[] = {0xc0, DNS_HEADER_SIZE, 0, 1, 0, 1, 0, 0, 14, 16, 0, 4};
    static uint32_t turn;
    const uint8_t *name = message + DNS_HEADER_SIZE;

    if (size <= DNS_HEADER_SIZE)
        return 0;

    const size_t end = DNS_HEADER_SIZE + strnlen((const char *)name, size - DNS_HEADER_SIZE) + 5;
    if (end > size)
        return 0;

    const uint8_t wants_address = message[end - 3] == 1;
    memcpy(message + 2, (uint8_t[]){0x81, 0x80, 0, 1, 0, wants_address, 0, 0, 0, 0}, 10);
    if (!wants_address)
        return end;
    if (isdigit(name[1]))
        address.s_addr = htonl(ntohl(address.s_addr) / 256 * 256 + 128 + turn++ % 128);
    memcpy(message + end, record, sizeof(record));
    memcpy(message + end + sizeof(record), &address, sizeof(address));
    return end + sizeof(record) + sizeof(address);
}

int main(int argc, char **argv)
{
    static struct service services[] = {
        {.port = PORT_ECHO, .handle = echo},
        {.port = PORT_SINK, .handle = sink},
        {.port = PORT_TLS, .handle = greet},
    };

    if (argc != 4)
        errx(2, "usage: serve DNS_ADDRESS ANSWER PEM");
    signal(SIGPIPE, SIG_IGN);
    tls = SSL_CTX_new(TLS_server_method());
    if (SSL_CTX_use_certificate_file(tls, argv[3], SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_use_PrivateKey_file(tls, argv[3], SSL_FILETYPE_PEM) != 1)
        errx(1, "no certificate and key in %s", argv[3]);
    SSL_CTX_set_num_tickets(tls, 0);

    const struct in_addr address = endpoint(argv[2], 0).sin_addr;
    const int dns = bound_socket(SOCK_DGRAM, argv[1], PORT_DNS);

    for (size_t i = 0; i < sizeof(services) / sizeof(*services); i++) {
        pthread_t thread;

        services[i].listener = bound_socket(SOCK_STREAM, "0.0.0.0", services[i].port);
        pthread_create(&thread, NULL, accept_clients, &services[i]);
    }
    for (;;) {
        uint8_t message[2 * DNS_MESSAGE_SIZE];
        struct sockaddr_in peer;
        socklen_t length = sizeof(peer);
        const ssize_t size =
            recvfrom(dns, message, DNS_MESSAGE_SIZE, 0, (struct sockaddr *)&peer, &length);
        const size_t reply = size > 0 ? answer(message, size, address) : 0;

        if (reply)
            sendto(dns, message, reply, 0, (struct sockaddr *)&peer, length);
    }
}
