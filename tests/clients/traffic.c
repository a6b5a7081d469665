/*
 * traffic PAUSE_MS STOP_FILE ALLOWED [DENIED]
 *
 * Until STOP_FILE exists, for an hour at most: talks to ALLOWED's TCP echo on one long connection
 * and on new ones, and tries to reach DENIED by TCP, by UDP and from a raw socket. Prints "running"
 * after the first round, each failure, and the totals. Fails if an exchange with ALLOWED did.
 */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

#include "endpoint.h"

#define MAX_SECONDS 3600
#define ROUNDS_PER_CONNECTION 4
#define EXPERIMENTAL_PROTOCOL 253

static const struct timeval patience = {.tv_sec = 20};

struct totals {
    long exchanges, connections, broken, retransmitted, denied;
};

static int open_echo(const struct endpoint *server)
{
    const int fd = socket(server->address.ss_family, SOCK_STREAM, 0);

    require("socket", status_of(fd));
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));

    const int status = status_of(connect(fd, endpoint_address(server), server->length));
    if (status < 0)
        close(fd);
    return status < 0 ? status : fd;
}

static int exchange(int fd)
{
    char byte = 'x';

    if (send(fd, &byte, 1, MSG_NOSIGNAL) < 0)
        return -errno;

    const ssize_t got = recv(fd, &byte, 1, 0);
    return got == 0 ? -ECONNRESET : status_of(got);
}

static void hang_up(int fd, struct totals *totals)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof(info);

    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size);
    totals->retransmitted += info.tcpi_total_retrans;
    close(fd);
}

/* Connects first if `fd` is negative. Returns the connection, or -1 if it broke. */
static int talk(int fd, const struct endpoint *server, struct totals *totals)
{
    const char *kind = fd < 0 ? "a new connection" : "the long connection";

    if (fd < 0) {
        fd = open_echo(server);
        totals->connections++;
    }

    const int status = fd < 0 ? fd : exchange(fd);
    totals->exchanges++;
    if (status == 0)
        return fd;
    printf("%s: %s\n", kind, strerror(-status));
    totals->broken++;
    if (fd >= 0)
        hang_up(fd, totals);
    return -1;
}

/* Only the far side can tell whether any of it got out. */
static void trespass(const struct endpoint *target, struct totals *totals)
{
    static const int kinds[][2] = {
        {SOCK_STREAM, 0}, {SOCK_DGRAM, 0}, {SOCK_RAW, EXPERIMENTAL_PROTOCOL}};

    for (size_t i = 0; i < sizeof(kinds) / sizeof(kinds[0]); i++) {
        const int fd = socket(target->address.ss_family, kinds[i][0] | SOCK_NONBLOCK, kinds[i][1]);

        require("socket", status_of(fd));
        if (connect(fd, endpoint_address(target), target->length) == 0)
            send(fd, "x", 1, MSG_NOSIGNAL);
        close(fd);
        totals->denied++;
    }
}

int main(int argc, char **argv)
{
    if (argc != 4 && argc != 5) {
        printf("usage: traffic PAUSE_MS STOP_FILE ALLOWED [DENIED]\n");
        return 2;
    }

    const bool has_denied = argc == 5;
    const struct endpoint allowed = endpoint_of(argv[3], "7");
    const struct endpoint denied = has_denied ? endpoint_of(argv[4], "7") : allowed;
    const time_t deadline = time(NULL) + MAX_SECONDS;
    struct totals totals = {0};
    int lasting = -1;

    setlinebuf(stdout);
    for (long round = 0; access(argv[2], F_OK) < 0 && time(NULL) < deadline; round++) {
        lasting = talk(lasting, &allowed, &totals);

        const int brief = round % ROUNDS_PER_CONNECTION ? -1 : talk(-1, &allowed, &totals);
        if (brief >= 0)
            hang_up(brief, &totals);
        if (has_denied)
            trespass(&denied, &totals);
        if (round == 0)
            printf("running\n");
        usleep((useconds_t)number_of(argv[1]) * 1000);
    }
    if (lasting >= 0)
        hang_up(lasting, &totals);
    printf("exchanges %ld connections %ld broken %ld retransmitted %ld denied %ld\n",
           totals.exchanges, totals.connections, totals.broken, totals.retransmitted,
           totals.denied);
    return totals.broken ? EXIT_FAILURE : EXIT_SUCCESS;
}
