/*
 * steady STOP_FILE [WAY HOST PORT]...
 *
 * Exchanges an HTTP request head with each echo server in turn, until STOP_FILE exists, and prints
 * a line after each round. WAY is tcp or udp, on one socket; new-tcp or new-udp, with a lookup and
 * a socket each time; or no-tcp or no-udp, which must fail with EPERM. Any surprise is status 1.
 */
#include <stdbool.h>
#include <unistd.h>

#include "endpoint.h"

#define MAX_ROUNDS 1000000
#define MAX_FLOWS 32

struct flow {
    const char *way, *host, *port;
    int fd;
};

static int exchange(struct flow *flow, bool keeps_socket)
{
    const bool tcp = strstr(flow->way, "tcp");
    struct endpoint to = {0};
    char head[320], echo[sizeof(head)];
    const int size =
        snprintf(head, sizeof(head), "GET / HTTP/1.1\r\nHost: %.253s\r\n\r\n", flow->host);

    if (flow->fd < 0) {
        to = endpoint_of(flow->host, flow->port);
        flow->fd = socket(to.address.ss_family, tcp ? SOCK_STREAM : SOCK_DGRAM, 0);
        if (flow->fd < 0)
            return -errno;
        if (tcp || keeps_socket) {
            if (connect(flow->fd, endpoint_address(&to), to.length) < 0)
                return -errno;
            to.length = 0;
        }
    }
    if (sendto(flow->fd, head, size, MSG_NOSIGNAL, to.length ? endpoint_address(&to) : NULL,
               to.length) < 0)
        return -errno;

    const ssize_t received = recv(flow->fd, echo, size, MSG_WAITALL);
    if (received < 0)
        return -errno;
    return received == size && memcmp(head, echo, size) == 0 ? 0 : -EBADMSG;
}

static void take_turn(struct flow *flow)
{
    const bool keeps_socket = !strchr(flow->way, '-');
    const int expected = strncmp(flow->way, "no-", 3) == 0 ? -EPERM : 0;
    const int status = exchange(flow, keeps_socket);

    if (status != expected) {
        printf("%s %s %s: %s\n", flow->way, flow->host, flow->port, strerror(-status));
        exit(EXIT_FAILURE);
    }
    if (!keeps_socket) {
        close(flow->fd);
        flow->fd = -1;
    }
}

int main(int argc, char **argv)
{
    struct flow flows[MAX_FLOWS];
    int count = 0;

    require("usage", argc % 3 == 2 && argc / 3 <= MAX_FLOWS ? 0 : -EINVAL);
    for (int i = 2; i + 2 < argc; i += 3)
        flows[count++] = (struct flow){argv[i], argv[i + 1], argv[i + 2], -1};

    setlinebuf(stdout);
    for (int round = 1; round <= MAX_ROUNDS && access(argv[1], F_OK); round++) {
        for (int i = 0; i < count; i++)
            take_turn(&flows[i]);
        printf("%d\n", round);
    }
    return EXIT_SUCCESS;
}
