/*
 * rawsend KIND SOURCE SOURCE_PORT DESTINATION PORT [ROUTE_TO]
 *
 * Writes one packet, IP header and all, to a raw socket. KIND is udp, syn, syn-ack, ack (with no
 * data), ping, fragment (of a UDP datagram, not the first), options-udp (behind IP options or a
 * destination options header) or the number of an IP protocol. ROUTE_TO is the address given to
 * sendto(), when that should differ from the header's.
 */
#include "packet.h"

int main(int argc, char **argv)
{
    require("usage", argc == 6 || argc == 7 ? 0 : -EINVAL);

    const struct packet packet = packet_of(&argv[1]);
    const struct endpoint route = endpoint_of(argv[argc == 7 ? 6 : 4], "0");
    const int fd = socket(route.address.ss_family, SOCK_RAW, IPPROTO_RAW);

    require("open", status_of(fd));
    require("send", status_of(sendto(fd, packet.bytes, packet.size, 0, endpoint_address(&route),
                                     route.length)));
    return EXIT_SUCCESS;
}
