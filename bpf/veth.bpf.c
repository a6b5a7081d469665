/*
 * Guards for a workload that can write frames itself, with AF_PACKET, which passes no cgroup hook.
 * They need no rules: an IP socket's packet has been through its own cgroup's hooks already.
 */
#include "headers.h"
#include "report.h"

static __noinline int refuse_frame(const struct sandbox *sandbox, const struct packet *packet,
                                   enum reason fault, enum reason reason)
{
    struct attempt attempt = {.to = packet->to, .from = packet->from, .layer = LAYER_TC};

    /* Only to learn whether audit mode may pass it. */
    judge(sandbox, &attempt.to, &(struct claim){.raw = true, .only_asks = true},
          &attempt.judgement);
    attempt.judgement.reason = reason;
    if (fault != REASON_OK)
        attempt.judgement.firm = true;
    return conclude(sandbox, &attempt) == PASS ? TC_NEXT : TC_ACT_SHOT;
}

/* What the kernel sends with no socket: IGMP, resets, and answers for half-closed connections. */
static __always_inline bool is_kernel_reply(const struct __sk_buff *skb,
                                            const struct packet *packet)
{
    const struct address *to = &packet->to.address;

    if (packet->to.protocol == IPPROTO_IGMP)
        return address_is_v4(to) && to->bytes[12] >> 4 == 0xe;
    return packet->to.protocol == IPPROTO_TCP && packet->payload == skb->len &&
           packet->tcp_flags & (TCP_ACK | TCP_RST);
}

/* On ingress at the host's end of a veth: PACKET_QDISC_BYPASS skips the workload's own end. */
SEC("tc")
int egress_veth(struct __sk_buff *skb)
{
    const struct bpf_sock *sk = skb->sk;

    if (sk ? sk->family == AF_INET || sk->family == AF_INET6
           : skb->protocol == bpf_htons(ETH_P_ARP))
        return TC_NEXT;

    struct packet packet = {.network = ETH_HLEN};
    const enum reason fault = parse_packet(skb, &packet);

    if (!sk && fault == REASON_OK && is_kernel_reply(skb, &packet))
        return TC_NEXT;

    const __u32 ifindex = skb->ifindex;
    const struct sandbox_ref *ref = bpf_map_lookup_elem(&veths, &ifindex);
    struct sandbox sandbox;

    if (!ref || !sandbox_from_ref(*ref, &sandbox))
        return TC_ACT_SHOT;
    return refuse_frame(&sandbox, &packet, fault, REASON_RAW_FRAME);
}

/*
 * On ingress at the workload's loopback. A frame written there with a foreign source would have the
 * kernel send an echo or an error to that address, and one with a foreign destination could be
 * forwarded. Every loopback has the same index, so the filter's class id names the slot.
 */
SEC("tc")
int egress_loopback(struct __sk_buff *skb)
{
    struct packet packet = {.network = ETH_HLEN};
    const enum reason fault = parse_addresses(skb, &packet);

    if (fault == REASON_OK && address_is_loopback(&packet.from.address) &&
        address_is_loopback(&packet.to.address))
        return TC_NEXT;

    const __u32 index = skb->tc_classid;
    const struct sandbox_slot *slot = bpf_map_lookup_elem(&sandboxes, &index);
    struct sandbox sandbox;

    if (!slot || !sandbox_from_ref((struct sandbox_ref){index, slot->id}, &sandbox))
        return TC_ACT_SHOT;
    if (fault == REASON_OK && is_local(&sandbox, &packet.from.address) &&
        is_local(&sandbox, &packet.to.address))
        return TC_NEXT;
    return refuse_frame(&sandbox, &packet, REASON_MALFORMED, REASON_RAW_FRAME);
}
