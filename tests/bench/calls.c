/* Usage: calls SECONDS. Prints the microseconds of each kind of call that `run`'s broker sees. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "bench.h"

struct server {
    int fd, type;
    struct sockaddr_storage address;
    socklen_t size;
};

/* Given no name, a Unix socket gets an abstract one. */
static struct server serve(int family, int type)
{
    const struct sockaddr_in loopback = endpoint("127.0.0.1", 0);
    const sa_family_t unnamed = AF_UNIX;
    struct server server = {socket(family, type, 0), type, .size = sizeof(server.address)};

    if ((family == AF_INET ? bind(server.fd, (const void *)&loopback, sizeof(loopback))
                           : bind(server.fd, (const void *)&unnamed, sizeof(unnamed))) < 0 ||
        getsockname(server.fd, (void *)&server.address, &server.size) < 0 ||
        (type == SOCK_STREAM && listen(server.fd, 1) < 0))
        err(1, "cannot serve");
    return server;
}

static void visit(const struct server *server)
{
    const struct sockaddr *address = (const void *)&server->address;
    char byte = 0;

    if (server->type == SOCK_DGRAM) {
        if (sendto(server->fd, &byte, 1, 0, address, server->size) < 0 ||
            recv(server->fd, &byte, 1, 0) < 0)
            err(1, "datagram");
        return;
    }

    const int client = socket(address->sa_family, SOCK_STREAM, 0);

    setsockopt(client, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    if (connect(client, address, server->size) < 0 || close(accept(server->fd, NULL, NULL)) < 0)
        err(1, "connection");
    close(client);
}

int main(int argc, char **argv)
{
    const struct server servers[] = {serve(AF_INET, SOCK_STREAM), serve(AF_INET, SOCK_DGRAM),
                                     serve(AF_UNIX, SOCK_STREAM), serve(AF_UNIX, SOCK_DGRAM)};
    const double limit_ns = (argc == 2 ? strtod(argv[1], NULL) : 1) * NS_PER_SECOND;

    for (size_t i = 0; i < sizeof(servers) / sizeof(servers[0]); i++) {
        const uint64_t start = clock_ns(CLOCK_MONOTONIC);
        double elapsed_ns = 0;
        unsigned count = 0;

        for (; elapsed_ns < limit_ns; count++) {
            visit(&servers[i]);
            elapsed_ns = (double)(clock_ns(CLOCK_MONOTONIC) - start);
        }
        printf("%f\n", elapsed_ns / count / 1000);
    }
    return 0;
}
