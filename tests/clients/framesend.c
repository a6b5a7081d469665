/*
 * framesend [-bv] [-t ETHERTYPE] [-u FILE] INTERFACE MAC KIND SOURCE SOURCE_PORT DESTINATION PORT
 *
 * Writes one packet, as rawsend would make it, in a frame for MAC, with AF_PACKET. -b bypasses the
 * qdisc. Each -v adds a tag for VLAN 0, which any host takes off. -t gives the frame another type.
 * -u writes it every 10 ms until FILE exists, for an hour at most, and prints "running" and a
 * count.
 */
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/ether.h>
#include <unistd.h>

#include "packet.h"

#define MAX_TAGS 4
#define PAUSE_US 10000
#define MAX_FRAMES 360000

int main(int argc, char **argv)
{
    int bypass = 0, tags = 0, type = 0, sent = 0;
    const char *stop_file = NULL;

    for (int option; (option = getopt(argc, argv, "bvt:u:")) != -1;) {
        require("usage", option == '?' ? -EINVAL : 0);
        bypass |= option == 'b';
        tags += option == 'v';
        if (option == 't')
            type = number_of(optarg);
        if (option == 'u')
            stop_file = optarg;
    }
    require("usage", argc - optind == 7 && tags <= MAX_TAGS ? 0 : -EINVAL);

    struct packet packet = packet_of(&argv[optind + 2]);
    struct ether_addr addresses[] = {{{0}}, {{2, 0, 0, 0, 0, 0x99}}};
    const uint16_t inner = htons(type ? type : packet.ipv6 ? ETH_P_IPV6 : ETH_P_IP);
    const uint16_t tag[] = {htons(ETH_P_8021Q), 0};
    const struct sockaddr_ll link = {.sll_family = AF_PACKET,
                                     .sll_ifindex = (int)if_nametoindex(argv[optind])};

    require("usage", ether_aton_r(argv[optind + 1], &addresses[0]) ? 0 : -EINVAL);
    prepend(&packet, &inner, sizeof(inner));
    for (int i = 0; i < tags; i++)
        prepend(&packet, tag, sizeof(tag));
    prepend(&packet, addresses, sizeof(addresses));

    const int fd = socket(AF_PACKET, SOCK_RAW, 0);
    require("open", status_of(fd));
    require("set",
            status_of(setsockopt(fd, SOL_PACKET, PACKET_QDISC_BYPASS, &bypass, sizeof(bypass))));
    setlinebuf(stdout);
    do {
        require("send", status_of(sendto(fd, packet.bytes, packet.size, 0,
                                         (const struct sockaddr *)&link, sizeof(link))));
        if (!stop_file)
            return EXIT_SUCCESS;
        if (sent++ == 0)
            printf("running\n");
        usleep(PAUSE_US);
    } while (sent < MAX_FRAMES && access(stop_file, F_OK) < 0);
    printf("frames %d\n", sent);
    return EXIT_SUCCESS;
}
