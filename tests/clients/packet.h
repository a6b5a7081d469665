/* Builds an IP packet by hand. rawsend.c lists the kinds. */
#pragma once

#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <stdbool.h>
#include <stddef.h>

#include "endpoint.h"

#define PAYLOAD "raw data"
#define EXTENSION_SIZE 8
#define FRAGMENT_OFFSET 1480

struct packet {
    struct endpoint source, destination;
    bool ipv6;
    bool has_options;
    bool is_fragment;
    uint8_t protocol;
    size_t size;
    unsigned char bytes[256];
};

static inline const struct sockaddr_in *as_ipv4(const struct endpoint *endpoint)
{
    return (const struct sockaddr_in *)&endpoint->address;
}

static inline const struct sockaddr_in6 *as_ipv6(const struct endpoint *endpoint)
{
    return (const struct sockaddr_in6 *)&endpoint->address;
}

static inline void prepend(struct packet *packet, const void *header, size_t size)
{
    memmove(packet->bytes + size, packet->bytes, packet->size);
    memcpy(packet->bytes, header, size);
    packet->size += size;
}

/* Its checksum stays zero: the tests count what arrives, and need no host to accept it. */
static inline void add_transport(struct packet *packet, const char *kind)
{
    const uint16_t from = as_ipv4(&packet->source)->sin_port;
    const uint16_t to = as_ipv4(&packet->destination)->sin_port;
    const bool is_ack = strcmp(kind, "ack") == 0;

    prepend(packet, PAYLOAD, is_ack ? 0 : strlen(PAYLOAD));
    packet->has_options = strcmp(kind, "options-udp") == 0;
    packet->is_fragment = strcmp(kind, "fragment") == 0;
    if (strcmp(kind, "udp") == 0 || packet->has_options || packet->is_fragment) {
        const struct udphdr udp = {
            .source = from, .dest = to, .len = htons(sizeof(udp) + packet->size)};

        packet->protocol = IPPROTO_UDP;
        prepend(packet, &udp, sizeof(udp));
    } else if (is_ack || strcmp(kind, "syn") == 0 || strcmp(kind, "syn-ack") == 0) {
        const struct tcphdr tcp = {
            .source = from, .dest = to, .doff = 5, .syn = !is_ack, .ack = strcmp(kind, "syn") != 0};

        packet->protocol = IPPROTO_TCP;
        prepend(packet, &tcp, sizeof(tcp));
    } else if (strcmp(kind, "ping") == 0) {
        const struct icmphdr icmp = {.type = packet->ipv6 ? ICMP6_ECHO_REQUEST : ICMP_ECHO};

        packet->protocol = packet->ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP;
        prepend(packet, &icmp, sizeof(icmp));
    } else {
        packet->protocol = (uint8_t)number_of(kind);
    }
}

static inline uint16_t checksum_of(const unsigned char *bytes, size_t size)
{
    uint32_t sum = 0;

    for (size_t i = 0; i < size; i += 2)
        sum += (uint32_t)bytes[i] << 8 | bytes[i + 1];
    while (sum >> 16)
        sum = (sum & 0xffff) + (sum >> 16);
    return htons((uint16_t)~sum);
}

static inline void add_ipv4(struct packet *packet)
{
    const unsigned char options[EXTENSION_SIZE] = {IPOPT_NOP, IPOPT_NOP, IPOPT_NOP, IPOPT_NOP};
    const size_t options_size = packet->has_options ? sizeof(options) : 0;
    const struct iphdr ip = {.version = 4,
                             .ihl = (sizeof(ip) + options_size) / 4,
                             .tot_len = htons(sizeof(ip) + options_size + packet->size),
                             .frag_off = htons(packet->is_fragment ? FRAGMENT_OFFSET / 8 : 0),
                             .ttl = IPDEFTTL,
                             .protocol = packet->protocol,
                             .saddr = as_ipv4(&packet->source)->sin_addr.s_addr,
                             .daddr = as_ipv4(&packet->destination)->sin_addr.s_addr};

    prepend(packet, options, options_size);
    prepend(packet, &ip, sizeof(ip));

    const uint16_t checksum = checksum_of(packet->bytes, sizeof(ip) + options_size);
    memcpy(packet->bytes + offsetof(struct iphdr, check), &checksum, sizeof(checksum));
}

static inline void add_ipv6(struct packet *packet)
{
    const unsigned char options[EXTENSION_SIZE] = {packet->protocol, 0, IP6OPT_PADN, 4};
    const struct ip6_frag fragment = {.ip6f_nxt = packet->protocol,
                                      .ip6f_offlg = htons(FRAGMENT_OFFSET)};
    struct ip6_hdr ip = {.ip6_src = as_ipv6(&packet->source)->sin6_addr,
                         .ip6_dst = as_ipv6(&packet->destination)->sin6_addr};

    ip.ip6_vfc = 6 << 4;
    ip.ip6_hlim = IPDEFTTL;
    ip.ip6_nxt = packet->protocol;
    if (packet->has_options) {
        prepend(packet, options, sizeof(options));
        ip.ip6_nxt = IPPROTO_DSTOPTS;
    } else if (packet->is_fragment) {
        prepend(packet, &fragment, sizeof(fragment));
        ip.ip6_nxt = IPPROTO_FRAGMENT;
    }
    ip.ip6_plen = htons(packet->size);
    prepend(packet, &ip, sizeof(ip));
}

/* From the arguments KIND SOURCE SOURCE_PORT DESTINATION PORT. */
static inline struct packet packet_of(char **args)
{
    struct packet packet = {.source = endpoint_of(args[1], args[2]),
                            .destination = endpoint_of(args[3], args[4])};

    packet.ipv6 = packet.destination.address.ss_family == AF_INET6;
    add_transport(&packet, args[0]);
    if (packet.ipv6)
        add_ipv6(&packet);
    else
        add_ipv4(&packet);
    return packet;
}
