/*
 * TC filters for a workload that can write frames itself, with AF_PACKET, which passes no cgroup
 * hook. An IP socket's packet has been through its own cgroup's hooks already. Those cannot see the
 * host's routes, so the one thing left to check is whether it is for the host after all.
 */
#include "flows.h"
#include "host.h"

static __noinline int refuse_frame(const struct sandbox *sandbox, const struct packet *packet,
                                   enum reason fault, enum reason reason)
{
    struct attempt attempt = {.to = packet->to, .from = packet->from, .layer = LAYER_TC};

    /* Only to learn whether audit mode may pass it. */
    judge(sandbox, &attempt.to, &(struct conn_state){.raw = true, .dry_run = true},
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

/* Whether it is a TCP segment that opens nothing, read without a call since most packets are. */
static __always_inline bool continues_connection(const struct __sk_buff *skb)
{
    const __u8 *ip = (__u8 *)(long)skb->data + ETH_HLEN, *end = (void *)(long)skb->data_end;
    const __u32 flags = offsetof(struct tcp_header, flags);

    if (ip + sizeof(struct iphdr) + flags >= end)
        return false;
    if (ip[0] == 0x45)
        return ip[offsetof(struct iphdr, protocol)] == IPPROTO_TCP &&
               !(ip[sizeof(struct iphdr) + flags] & TCP_SYN);
    return ip + sizeof(struct ipv6hdr) + flags < end && ip[0] >> 4 == 6 &&
           ip[offsetof(struct ipv6hdr, nexthdr)] == IPPROTO_TCP &&
           !(ip[sizeof(struct ipv6hdr) + flags] & TCP_SYN);
}

static long find_slot(__u32 index, struct sandbox_ref *ref)
{
    const __u32 key = index;
    const struct sandbox_slot *slot = bpf_map_lookup_elem(&sandboxes, &key);

    ref->slot = index;
    return slot && slot->id == ref->id;
}

/* Judges a socket's packet again, now that it is known to be for the host. */
static __noinline int check_to_host(struct __sk_buff *skb, const struct packet *packet)
{
    struct bpf_sock *sk = skb->sk;

    if (sk)
        sk = bpf_sk_fullsock(sk);

    const struct socket_state *state = sk ? bpf_sk_storage_get(&sockets, sk, 0, 0) : NULL;
    if (!sk || !state)
        return TC_NEXT;

    /* Sandboxes can share a veth with each other and with other processes, so the socket decides.
     */
    struct sandbox_ref ref = {.id = state->sandbox};
    struct sandbox sandbox;

    bpf_loop(MAX_SANDBOXES, find_slot, &ref, 0);
    if (!sandbox_from_ref(ref, &sandbox))
        return TC_NEXT;

    const bool raw = sk->type == SOCK_RAW, tcp = !raw && sk->protocol == IPPROTO_TCP;
    const struct conn_state conn = {
        .admitted = true, .checking = tcp, .raw = raw, .dry_run = true, .to_host = true};
    struct attempt attempt = {.to = packet->to,
                              .from = packet->from,
                              .state = state,
                              .socket = tcp ? bpf_get_socket_cookie(skb) : 0,
                              .layer = LAYER_TC};

    judge(&sandbox, &attempt.to, &conn, &attempt.judgement);
    if (attempt.judgement.reason == REASON_OK || (!raw && flow_is_reply(&sandbox, &attempt, false)))
        return TC_NEXT;
    return conclude(&sandbox, &attempt) == PASS ? TC_NEXT : TC_ACT_SHOT;
}

/* A later fragment is of no use without the first, and a SYN with ACK answers a caller. */
static __always_inline int check_socket_packet(struct __sk_buff *skb, struct packet *packet)
{
    packet->takes_fragments = true;

    /* What cannot be parsed whole has no port, and is judged by its address. */
    parse_packet(skb, packet);
    if (packet->fragment == FRAGMENT_LATER || packet->tcp_flags & (TCP_ACK | TCP_RST) ||
        !reaches_host(skb, packet, skb->pkt_type == PACKET_HOST) ||
        scope_has(HOST_SCOPE, &packet->to.address) || is_discovery(skb, packet, true))
        return TC_NEXT;
    return check_to_host(skb, packet);
}

/* On ingress at the host's end of a veth: PACKET_QDISC_BYPASS skips the workload's own end. */
SEC("tc")
int egress_veth(struct __sk_buff *skb)
{
    const struct bpf_sock *sk = skb->sk;
    const bool from_ip_socket = sk && (sk->family == AF_INET || sk->family == AF_INET6);

    if (from_ip_socket ? continues_connection(skb) : !sk && skb->protocol == bpf_htons(ETH_P_ARP))
        return TC_NEXT;

    struct packet packet = {.network = ETH_HLEN};
    if (from_ip_socket)
        return check_socket_packet(skb, &packet);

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
