/* Changing a frame at a TC hook. */
#pragma once

#include "headers.h"

#define TCP_HEADER_SIZE 20
#define TCP_CHECKSUM_OFFSET 16
#define UDP_CHECKSUM_OFFSET 6
#define HOP_LIMIT 64

enum frame_end {
    FRAME_SOURCE,
    FRAME_DESTINATION,
};

/* Replaces one end of a TCP or UDP packet, and mends the checksums. */
static __noinline bool frame_translate(struct __sk_buff *skb, const struct packet *packet,
                                       enum frame_end end, const struct destination *new)
{
    const struct destination *old = end == FRAME_SOURCE ? &packet->from : &packet->to;
    const bool udp = old->protocol == IPPROTO_UDP;
    const __u32 checksum = packet->transport + (udp ? UDP_CHECKSUM_OFFSET : TCP_CHECKSUM_OFFSET);
    const __u64 flags = udp ? BPF_F_MARK_MANGLED_0 : 0;
    const __be16 port = bpf_htons(new->port);
    struct address before = old->address, after = new->address;
    const __u32 change = bpf_csum_diff(before.words, sizeof(before), after.words, sizeof(after), 0);
    long failed;

    if (address_is_v4(&before))
        failed =
            bpf_skb_store_bytes(skb, packet->network + offsetof(struct iphdr, saddr) + 4 * end,
                                &after.words[3], 4, 0) |
            bpf_l3_csum_replace(skb, packet->network + offsetof(struct iphdr, check), 0, change, 0);
    else
        failed = bpf_skb_store_bytes(
            skb, packet->network + offsetof(struct ipv6hdr, saddr) + 16 * end, &after, 16, 0);
    return !(failed | bpf_l4_csum_replace(skb, checksum, 0, change, flags | BPF_F_PSEUDO_HDR) |
             bpf_l4_csum_replace(skb, checksum, bpf_htons(old->port), port, flags | sizeof(port)) |
             bpf_skb_store_bytes(skb, packet->transport + 2 * end, &port, sizeof(port), 0));
}

static __always_inline long store_reply_ipv4(struct __sk_buff *skb, const struct packet *packet)
{
    struct iphdr ip = {
        .version = 4,
        .ihl = sizeof(ip) / 4,
        .tot_len = bpf_htons(sizeof(ip) + TCP_HEADER_SIZE),
        .ttl = HOP_LIMIT,
        .protocol = IPPROTO_TCP,
        .saddr = packet->to.address.words[3],
        .daddr = packet->from.address.words[3],
    };
    const __u32 sum = bpf_csum_diff(NULL, 0, (__be32 *)&ip, sizeof(ip), 0);

    return packet->transport != ETH_HLEN + sizeof(ip) ||
           bpf_skb_store_bytes(skb, ETH_HLEN, &ip, sizeof(ip), 0) ||
           bpf_l3_csum_replace(skb, ETH_HLEN + offsetof(struct iphdr, check), 0, sum, 0);
}

static __always_inline long store_reply_ipv6(struct __sk_buff *skb, const struct packet *packet)
{
    struct ipv6hdr ip = {
        .version = 6,
        .payload_len = bpf_htons(TCP_HEADER_SIZE),
        .nexthdr = IPPROTO_TCP,
        .hop_limit = HOP_LIMIT,
    };

    __builtin_memcpy(&ip.saddr, &packet->to.address, sizeof(ip.saddr));
    __builtin_memcpy(&ip.daddr, &packet->from.address, sizeof(ip.daddr));
    return packet->transport != ETH_HLEN + sizeof(ip) ||
           bpf_skb_store_bytes(skb, ETH_HLEN, &ip, sizeof(ip), 0);
}

/* The two sums go in apart, because a device that offloads checksums wants the first alone. */
static __always_inline long store_reset(struct __sk_buff *skb, const struct packet *packet,
                                        __u32 length)
{
    const __u32 checksum = packet->transport + TCP_CHECKSUM_OFFSET;
    __be32 words[TCP_HEADER_SIZE / 4] = {
        bpf_htonl((__u32)packet->to.port << 16 | packet->from.port),
        packet->tcp_flags & TCP_ACK ? bpf_htonl(packet->acknowledgement) : 0,
        bpf_htonl(packet->sequence + length),
        bpf_htonl((TCP_HEADER_SIZE / 4) << 28 | (TCP_RST | TCP_ACK) << 16),
    };

    /* The ffff of a mapped address adds nothing to a one's complement sum. */
    struct address from = packet->from.address, to = packet->to.address;
    __u32 pseudo = bpf_htonl(IPPROTO_TCP + TCP_HEADER_SIZE);

    pseudo = bpf_csum_diff(NULL, 0, from.words, sizeof(from), pseudo);
    pseudo = bpf_csum_diff(NULL, 0, to.words, sizeof(to), pseudo);
    return bpf_skb_store_bytes(skb, packet->transport, words, sizeof(words), 0) ||
           bpf_l4_csum_replace(skb, checksum, 0, pseudo, BPF_F_PSEUDO_HDR) ||
           bpf_l4_csum_replace(skb, checksum, 0,
                               (__u32)bpf_csum_diff(NULL, 0, words, sizeof(words), 0), 0);
}

/* Turns a TCP segment into the reset that answers it, and sends that back. Drops anything else. */
static __noinline int frame_reject(struct __sk_buff *skb, const struct packet *packet)
{
    const __u32 length = (packet->tcp_flags & TCP_SYN) ? 1 : skb->len - packet->payload;
    __u8 macs[2 * ETH_ALEN];

    if (packet->to.protocol != IPPROTO_TCP || packet->tcp_flags & TCP_RST ||
        bpf_skb_load_bytes(skb, 0, macs, sizeof(macs)) ||
        bpf_skb_change_tail(skb, packet->transport + TCP_HEADER_SIZE, 0) ||
        bpf_skb_store_bytes(skb, 0, macs + ETH_ALEN, ETH_ALEN, 0) ||
        bpf_skb_store_bytes(skb, ETH_ALEN, macs, ETH_ALEN, 0) ||
        (address_is_v4(&packet->to.address) ? store_reply_ipv4(skb, packet)
                                            : store_reply_ipv6(skb, packet)) ||
        store_reset(skb, packet, length))
        return TC_ACT_SHOT;
    return (int)bpf_redirect(skb->ifindex, 0);
}
