#include "cli/run/broker/icmp.h"

#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "base/cleanup.h"
#include "base/inet.h"

/* These two return the size of the IP header, or 0. */
static size_t parse_v4(const struct iphdr *ip, struct icmp_message *message)
{
    if (ip->protocol != IPPROTO_ICMP || ip->ihl * 4U < sizeof(*ip) ||
        ntohs(ip->frag_off) & (IP_MF | IP_OFFMASK))
        return 0;
    *message = (struct icmp_message){.from = address_from_v4(ip->saddr),
                                     .to = address_from_v4(ip->daddr),
                                     .hops = ip->ttl,
                                     .traffic_class = ip->tos,
                                     .forbids_fragments = ntohs(ip->frag_off) & IP_DF};
    return (size_t)ip->ihl * 4;
}

static size_t parse_v6(const struct ip6_hdr *ip, struct icmp_message *message)
{
    *message = (struct icmp_message){.from = inet_from_bytes(AF_INET6, &ip->ip6_src),
                                     .to = inet_from_bytes(AF_INET6, &ip->ip6_dst),
                                     .hops = ip->ip6_hlim,
                                     .traffic_class = (uint8_t)(ntohl(ip->ip6_flow) >> 20)};
    return ip->ip6_nxt == IPPROTO_ICMPV6 && !address_is_v4(&message->to) ? sizeof(*ip) : 0;
}

bool icmp_parse(void *packet, size_t size, struct icmp_message *message)
{
    const struct iphdr *ip = packet;
    size_t start = 0;

    if (size >= sizeof(struct iphdr) && ip->version == 4)
        start = parse_v4(packet, message);
    else if (size >= sizeof(struct ip6_hdr) && ip->version == 6)
        start = parse_v6(packet, message);
    if (!start || size < start + sizeof(*message->header))
        return false;
    message->header = (void *)((char *)packet + start);
    message->size = size - start;
    return true;
}

enum icmp_kind icmp_kind(const struct icmp_message *message)
{
    const bool is_v4 = address_is_v4(&message->from);
    const uint8_t type = message->header->icmp6_type;

    if (type == (is_v4 ? ICMP_ECHO : ICMP6_ECHO_REQUEST))
        return ICMP_KIND_REQUEST;
    if (type == (is_v4 ? ICMP_ECHOREPLY : ICMP6_ECHO_REPLY))
        return ICMP_KIND_REPLY;

    /* A path's MTU is for the host to learn: it makes the fragments. */
    if (is_v4 && type == ICMP_DEST_UNREACH && message->header->icmp6_code == ICMP_FRAG_NEEDED)
        return ICMP_KIND_OTHER;
    if (type == (is_v4 ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH) ||
        type == (is_v4 ? ICMP_TIME_EXCEEDED : ICMP6_TIME_EXCEEDED))
        return ICMP_KIND_ERROR;
    return ICMP_KIND_OTHER;
}

/* RFC 1071's sum, which has room for any one packet. */
static uint32_t sum_of(const void *data, size_t size)
{
    uint32_t sum = 0;

    for (size_t i = 0; i < size; i += sizeof(uint16_t)) {
        uint16_t word = 0;

        memcpy(&word, (const char *)data + i, MIN(sizeof(word), size - i));
        sum += ntohs(word);
    }
    return sum;
}

static uint16_t checksum_of(uint32_t sum)
{
    while (sum > UINT16_MAX)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    return htons((uint16_t)~sum);
}

void icmp_set_checksum(const struct icmp_message *message)
{
    message->header->icmp6_cksum = 0;

    uint32_t sum = sum_of(message->header, message->size);

    if (!address_is_v4(&message->to))
        sum += sum_of(&message->from, sizeof(message->from)) +
               sum_of(&message->to, sizeof(message->to)) + (uint32_t)message->size + IPPROTO_ICMPV6;
    message->header->icmp6_cksum = checksum_of(sum);
}

static void write_packet(int tun, void *ip, size_t ip_size, const struct icmp_message *message)
{
    const struct iovec parts[] = {{ip, ip_size}, {message->header, message->size}};

    /* A failure is a lost packet. */
    (void)!writev(tun, parts, ARRAY_SIZE(parts));
}

void icmp_write(int tun, const struct icmp_message *message)
{
    icmp_set_checksum(message);
    if (address_is_v4(&message->to)) {
        struct iphdr ip = {.version = 4,
                           .ihl = sizeof(ip) / 4,
                           .tot_len = htons((uint16_t)(sizeof(ip) + message->size)),
                           .ttl = (uint8_t)message->hops,
                           .protocol = IPPROTO_ICMP,
                           .saddr = message->from.words[3],
                           .daddr = message->to.words[3]};

        ip.check = checksum_of(sum_of(&ip, sizeof(ip)));
        write_packet(tun, &ip, sizeof(ip), message);
    } else {
        struct ip6_hdr ip = {.ip6_flow = htonl(6U << 28),
                             .ip6_plen = htons((uint16_t)message->size),
                             .ip6_nxt = IPPROTO_ICMPV6,
                             .ip6_hlim = (uint8_t)message->hops};

        memcpy(&ip.ip6_src, &message->from, sizeof(ip.ip6_src));
        memcpy(&ip.ip6_dst, &message->to, sizeof(ip.ip6_dst));
        write_packet(tun, &ip, sizeof(ip), message);
    }
}
