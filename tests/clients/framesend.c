/*
 * framesend [-b] [-v] [-t ETHERTYPE] INTERFACE MAC KIND SOURCE SOURCE_PORT DESTINATION PORT
 *
 * Writes one packet, as rawsend would make it, in a frame for MAC, with AF_PACKET. -b bypasses the
 * qdisc. Each -v adds a tag for VLAN 0, which any host takes off. -t gives the frame another type.
 */
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/ether.h>
#include <unistd.h>

#include "packet.h"

#define MAX_TAGS 4

int main(int argc, char **argv)
{
    int bypass = 0, tags = 0, type = 0;

    for (int option; (option = getopt(argc, argv, "bvt:")) != -1;) {
        require("usage", option == '?' ? -EINVAL : 0);
        bypass |= option == 'b';
        tags += option == 'v';
        if (option == 't')
            type = number_of(optarg);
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
    require("send", status_of(sendto(fd, packet.bytes, packet.size, 0,
                                     (const struct sockaddr *)&link, sizeof(link))));
    return EXIT_SUCCESS;
}
