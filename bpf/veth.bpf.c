/*
 * TC filters for a workload that can write frames itself, with AF_PACKET, which passes no cgroup
 * hook. An IP socket's packet has been through its own cgroup's hooks already. Those cannot see the
 * host's routes, so the one thing left to check is whether it is for the host after all.
 */
#include "flows.h"
#include "host.h"
#include "loopback_guard.h"
#include "stamp.h"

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

static __always_inline bool sandbox_in_slot(__u32 index, struct sandbox *sandbox)
{
    const struct sandbox_slot *slot = bpf_map_lookup_elem(&sandboxes, &index);

    return slot && sandbox_from_ref((struct sandbox_ref){index, slot->id}, sandbox);
}

static __always_inline bool sandbox_of_socket(const struct socket_state *state,
                                              struct sandbox *sandbox)
{
    struct sandbox_ref ref = {.id = state->sandbox};

    bpf_loop(MAX_SANDBOXES, find_slot, &ref, 0);
    return sandbox_from_ref(ref, sandbox);
}

/*
 * Judges a socket's packet again, now that it is known to be for the host. Sandboxes can share a
 * veth with each other and with other processes, so the socket decides, or else its stamp.
 */
static __noinline int check_to_host(struct __sk_buff *skb, const struct packet *packet, __u32 stamp)
{
    const struct socket_state *state = NULL;
    struct bpf_sock *sk = skb->sk;
    struct sandbox sandbox;
    bool raw = stamp_sender(stamp) == SENDER_SANDBOX_RAW;

    if (sk)
        sk = bpf_sk_fullsock(sk);
    if (sk) {
        state = bpf_sk_storage_get(&sockets, sk, 0, 0);
        raw = sk->type == SOCK_RAW;
    }
    if (state ? !sandbox_of_socket(state, &sandbox)
              : !stamp_has_slot(stamp) || !sandbox_in_slot(stamp & STAMP_SLOT, &sandbox))
        return TC_NEXT;

    const bool tcp = !raw && packet->to.protocol == IPPROTO_TCP;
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
static __always_inline int check_socket_packet(struct __sk_buff *skb, struct packet *packet,
                                               __u32 stamp)
{
    packet->takes_fragments = true;

    /* What cannot be parsed whole has no port, and is judged by its address. */
    parse_packet(skb, packet);
    if (packet->fragment == FRAGMENT_LATER || packet->tcp_flags & (TCP_ACK | TCP_RST) ||
        !reaches_host(skb, packet, skb->pkt_type == PACKET_HOST) ||
        scope_has(HOST_SCOPE, &packet->to.address) || is_discovery(skb, packet, true))
        return TC_NEXT;
    return check_to_host(skb, packet, stamp);
}

/*
 * Another filter at the workload's end can overwrite the stamp, and without ARP the link is dead.
 * So ARP needs none, unless it came through the driver's NAPI queue, where frames lose their
 * socket.
 */
static __always_inline bool is_kernel_arp(const struct __sk_buff *skb, enum sender sender)
{
    return skb->protocol == bpf_htons(ETH_P_ARP) && !skb->sk &&
           (sender == SENDER_KERNEL || !skb->napi_id);
}

/* On ingress at the host's end of a veth: PACKET_QDISC_BYPASS skips the workload's own end. */
SEC("tc")
int egress_veth(struct __sk_buff *skb)
{
    const struct bpf_sock *sk = skb->sk;
    const __u32 stamp = skb->tc_index;
    const enum sender sender = sk ? socket_sender(sk) : stamp_sender(stamp);
    const bool from_ip_socket = sender == SENDER_IP_SOCKET || stamp_has_slot(sender);

    skb->tc_index = 0;
    if (from_ip_socket ? continues_connection(skb) : is_kernel_arp(skb, sender))
        return TC_NEXT;

    struct packet packet = {.network = ETH_HLEN};
    if (from_ip_socket)
        return check_socket_packet(skb, &packet, stamp);

    const enum reason fault = parse_packet(skb, &packet);

    if (sender == SENDER_KERNEL && fault == REASON_OK && is_kernel_reply(skb, &packet))
        return TC_NEXT;

    const __u32 ifindex = skb->ifindex;
    const struct sandbox_ref *ref = bpf_map_lookup_elem(&veths, &ifindex);
    struct sandbox sandbox;

    if (!ref || !sandbox_from_ref(*ref, &sandbox))
        return TC_ACT_SHOT;
    return refuse_frame(&sandbox, &packet, fault, REASON_RAW_FRAME);
}

/*
 * GRO joins frames that have the same headers and hash, and keeps the first one's stamp. A written
 * frame has no hash or that of its headers. TCP picks one at random; the rest get another here.
 */
static __always_inline void keep_apart_in_gro(struct __sk_buff *skb, const struct bpf_sock *sk)
{
    if (sk->type != SOCK_STREAM && skb->ifindex != LOOPBACK_IFINDEX)
        bpf_set_hash(skb, ~bpf_get_hash_recalc(skb));
}

static __always_inline __u32 stamp_for_socket(struct __sk_buff *skb, struct bpf_sock *sk)
{
    /* Each sandbox in the namespace has this filter, and knows only its own sockets. */
    if (stamp_has_slot(skb->tc_index))
        return skb->tc_index;
    sk = bpf_sk_fullsock(sk);
    if (!sk)
        return SENDER_IP_SOCKET;
    if (skb->tc_index != SENDER_IP_SOCKET)
        keep_apart_in_gro(skb, sk);
    if (continues_connection(skb))
        return SENDER_IP_SOCKET;

    const __u32 index = skb->tc_classid;
    const struct sandbox_slot *slot = bpf_map_lookup_elem(&sandboxes, &index);
    const struct socket_state *state = bpf_sk_storage_get(&sockets, sk, 0, 0);

    if (!slot || !state || state->sandbox != slot->id)
        return SENDER_IP_SOCKET;
    return (sk->type == SOCK_RAW ? SENDER_SANDBOX_RAW : SENDER_SANDBOX) | index;
}

/* On egress at the workload's end of a veth, and at its loopback. The class id names the slot. */
SEC("tc")
int egress_stamp(struct __sk_buff *skb)
{
    struct bpf_sock *sk = skb->sk;

    if (!sk)
        skb->tc_index = SENDER_KERNEL;
    else if (socket_sender(sk) == SENDER_IP_SOCKET)
        skb->tc_index = stamp_for_socket(skb, sk);
    else
        skb->tc_index = SENDER_UNKNOWN;
    return TC_NEXT;
}

/*
 * On ingress at the workload's loopback. A frame written there could reach a listener that is not
 * the sandbox's, or have the kernel send an echo or an error to a foreign source. Loopback takes
 * the socket off each frame, so the stamp tells. Where there is none, only the addresses can.
 *
 * A sidecar answers as the server that its client asked for, so a socket may have a foreign source.
 * But the sandbox's may not open anything with a foreign destination: IPv4 would deliver that to a
 * listener here, which the rules were not asked about.
 *
 * Every loopback has the same index, so the filter's class id names the slot.
 */
SEC("tc")
int egress_loopback(struct __sk_buff *skb)
{
    const enum sender sender = stamp_sender(skb->tc_index);

    if (sender == SENDER_IP_SOCKET || sender == SENDER_KERNEL)
        return TC_NEXT;

    const bool is_written = skb->tc_classid & LOOPBACK_IS_STAMPED && !stamp_has_slot(sender);
    struct packet packet = {.network = ETH_HLEN};
    const enum reason fault = parse_addresses(skb, &packet);

    if (fault == REASON_OK && !is_written && address_is_loopback(&packet.from.address) &&
        address_is_loopback(&packet.to.address))
        return TC_NEXT;

    struct sandbox sandbox;

    if (!sandbox_in_slot(skb->tc_classid & STAMP_SLOT, &sandbox))
        return TC_ACT_SHOT;
    if (fault != REASON_OK || !is_local(&sandbox, &packet.to.address) ||
        (sender != SENDER_SANDBOX && !is_local(&sandbox, &packet.from.address)))
        return refuse_frame(&sandbox, &packet, REASON_MALFORMED, REASON_RAW_FRAME);
    return is_written ? refuse_frame(&sandbox, &packet, REASON_OK, REASON_RAW_FRAME) : TC_NEXT;
}
