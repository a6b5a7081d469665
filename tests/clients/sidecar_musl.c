/*
 * A mesh's proxy, in a file that needs no library. It passes each TCP connection on to where it was
 * meant to go before NAT, and prints that destination.
 *
 *     sidecar_musl PORT [own|inbound|client [MARK]]
 *
 * It connects from its own address, from 127.0.0.6 or ::6 as Istio's inbound side does, or from its
 * client's address.
 */
#include <arpa/inet.h>
#include <err.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SO_ORIGINAL_DST 80

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static const char *source_kind = "own";
static int mark;

static int level_of(int family)
{
    return family == AF_INET ? IPPROTO_IP : IPPROTO_IPV6;
}

/* Transparent if it may be. */
static int open_socket(int family)
{
    const int fd = socket(family, SOCK_STREAM, 0), yes = 1;

    if (family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &yes, sizeof(yes));
    setsockopt(fd, level_of(family), family == AF_INET ? IP_TRANSPARENT : IPV6_TRANSPARENT, &yes,
               sizeof(yes));
    if (fd < 0 || (mark && setsockopt(fd, SOL_SOCKET, SO_MARK, &mark, sizeof(mark)) < 0))
        err(EXIT_FAILURE, "socket");
    return fd;
}

static void splice_both(int client, int server)
{
    struct pollfd ends[] = {{client, POLLIN, 0}, {server, POLLIN, 0}};
    const int other[] = {server, client};
    char buffer[65536];

    while ((ends[0].fd >= 0 || ends[1].fd >= 0) && poll(ends, 2, -1) > 0) {
        for (int i = 0; i < 2; i++) {
            if (!ends[i].revents)
                continue;

            const ssize_t size = read(ends[i].fd, buffer, sizeof(buffer));
            if (size < 0 || (size > 0 && write(other[i], buffer, (size_t)size) != size))
                return;
            if (size == 0) {
                shutdown(other[i], SHUT_WR);
                ends[i].fd = -1;
            }
        }
    }
}

static void pass_on(int client, union address source)
{
    const int family = source.any.sa_family;
    union address to = {0};
    char text[INET6_ADDRSTRLEN];

    if (getsockopt(client, level_of(family), SO_ORIGINAL_DST, &to, &(socklen_t){sizeof(to)}) < 0)
        err(EXIT_FAILURE, "SO_ORIGINAL_DST");
    inet_ntop(family, family == AF_INET ? (void *)&to.v4.sin_addr : &to.v6.sin6_addr, text,
              sizeof(text));
    printf("%s %u\n", text, ntohs(to.v4.sin_port));

    union address own = {0};
    getsockname(client, &own.any, &(socklen_t){sizeof(own)});
    if (strcmp(source_kind, "own") == 0 && own.v4.sin_port == to.v4.sin_port)
        errx(EXIT_FAILURE, "it was called directly");

    const int server = open_socket(family);

    source.v4.sin_port = 0;
    if (strcmp(source_kind, "inbound") == 0 && family == AF_INET)
        inet_pton(family, "127.0.0.6", &source.v4.sin_addr);
    else if (strcmp(source_kind, "inbound") == 0)
        inet_pton(family, "::6", &source.v6.sin6_addr);
    if ((strcmp(source_kind, "own") != 0 && bind(server, &source.any, sizeof(source)) < 0) ||
        connect(server, &to.any, sizeof(to)) < 0)
        err(EXIT_FAILURE, "connect");
    splice_both(client, server);
}

int main(int argc, char **argv)
{
    struct pollfd listeners[2];

    if (argc < 2)
        errx(2, "usage: sidecar_musl PORT [own|inbound|client [MARK]]");
    source_kind = argc > 2 ? argv[2] : source_kind;
    mark = argc > 3 ? (int)strtol(argv[3], NULL, 0) : 0;
    setlinebuf(stdout);
    signal(SIGCHLD, SIG_IGN);
    for (int i = 0; i < 2; i++) {
        const union address any = {.v6 = {.sin6_family = i ? AF_INET : AF_INET6,
                                          .sin6_port = htons((uint16_t)strtol(argv[1], NULL, 10))}};

        listeners[i] = (struct pollfd){open_socket(any.any.sa_family), POLLIN, 0};
        if (bind(listeners[i].fd, &any.any, sizeof(any)) < 0 || listen(listeners[i].fd, 64) < 0)
            err(EXIT_FAILURE, "listen");
    }
    while (poll(listeners, 2, -1) > 0) {
        union address source = {0};
        const int client =
            accept(listeners[!listeners[0].revents].fd, &source.any, &(socklen_t){sizeof(source)});

        if (client >= 0 && fork() == 0) {
            pass_on(client, source);
            return EXIT_SUCCESS;
        }
        close(client);
    }
    return EXIT_FAILURE;
}
