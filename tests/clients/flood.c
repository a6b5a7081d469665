/*
 * flood ADDRESS PORT PORTS COUNT [RATE]
 *
 * Tries to send COUNT datagrams to ADDRESS, to each of PORTS ports from PORT on in turn, RATE a
 * second or as fast as it can. Prints how many were refused, and in how many seconds.
 */
#include <netinet/in.h>
#include <time.h>
#include <unistd.h>

#include "endpoint.h"

#define PAUSE_US 200

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    if ((argc != 5 && argc != 6) || number_of(argv[3]) < 1) {
        printf("usage: flood ADDRESS PORT PORTS COUNT [RATE]\n");
        return 2;
    }

    struct endpoint target = endpoint_of(argv[1], argv[2]);
    const int first = number_of(argv[2]), ports = number_of(argv[3]), count = number_of(argv[4]);
    const int rate = argc == 6 ? number_of(argv[5]) : 0;
    const int fd = socket(target.address.ss_family, SOCK_DGRAM, 0);
    const double start = now();
    int refused = 0;

    require("socket", status_of(fd));
    for (int i = 0; i < count; i++) {
        while (rate && (now() - start) * rate < i)
            usleep(PAUSE_US);
        /* The port has the same place in both families. */
        ((struct sockaddr_in *)&target.address)->sin_port = htons((uint16_t)(first + i % ports));
        refused +=
            status_of(sendto(fd, "x", 1, 0, endpoint_address(&target), target.length)) == -EPERM;
    }
    printf("%d refused in %.3f s\n", refused, now() - start);
    return 0;
}
