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
    echo_over_tls(tls, fd);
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

static struct in_addr choose_address(const uint8_t *query, struct in_addr address)
{
    static uint32_t turn;

    if (isdigit(query[DNS_HEADER_SIZE + 1]))
        address.s_addr = htonl(ntohl(address.s_addr) / 256 * 256 + 128 + turn++ % 128);
    return address;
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
    tls = server_context(argv[3]);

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
        const size_t reply = size > DNS_HEADER_SIZE + 1
                                 ? answer(message, size, choose_address(message, address))
                                 : 0;

        if (reply)
            sendto(dns, message, reply, 0, (struct sockaddr *)&peer, length);
    }
}
