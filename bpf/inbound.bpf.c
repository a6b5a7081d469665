/* The cgroup's inbound packet hook, which notes who may be answered, and counts datagrams. */
#include "flows.h"
#include "headers.h"
#include "listener.h"
#include "peers.h"
#include "socket_traffic.h"
#include "stamp.h"

#define PACKET_LOOPBACK 5

static __always_inline bool came_over_loopback(const struct __sk_buff *skb)
{
    return skb->ingress_ifindex == LOOPBACK_IFINDEX;
}

/* IPv6 lets in a packet that claims one of our own addresses, and IPv4 can be set to. */
static __always_inline bool spoofs_local(const struct __sk_buff *skb, const struct sandbox *sandbox,
                                         const struct attempt *call)
{
    return !came_over_loopback(skb) && is_local(sandbox, &call->to.address);
}

/* Here and below, `call` is the reply that the packet asks for: its `to` is the peer. */
static __always_inline void note_udp_peer(struct __sk_buff *skb, const struct sandbox *sandbox,
                                          const struct socket_state *state, struct attempt *call,
                                          __u32 bytes)
{
    const bool on_host = came_over_loopback(skb);

    if (has_one_peer(state)) {
        call->to = state->orig_dst;
        count_datagram(sandbox, call, RECEIVED, bytes, false);
        return;
    }

    /* Multicast that the host looped back to itself: its source can be anything. */
    if (skb->pkt_type == PACKET_LOOPBACK)
        return;
    if (on_host && find_listener(skb, sandbox, &call->from, &call->to) != LISTENER_FOREIGN)
        return;

    /* The reply would reach a service of this host that no rule opens. */
    if (spoofs_local(skb, sandbox, call))
        return;
    if (flow_note(sandbox, call->from.port, &call->to,
                  on_host ? FLOW_FROM_HOST : FLOW_FROM_NETWORK) &&
        judge_inbound(sandbox, &call->to.address, on_host))
        report_peer(sandbox, call);
    count_in_flow(sandbox, call, RECEIVED, bytes, find_flow(sandbox, call));
}

static __always_inline bool is_own_call(struct __sk_buff *skb, const struct sandbox *sandbox,
                                        const struct attempt *call)
{
    return came_over_loopback(skb) &&
           find_listener(skb, sandbox, &call->from, &call->to) == LISTENER_OWN;
}

/*
 * A call that NAT has turned to a sidecar, where no lookup finds the caller's socket. Only a SYN's
 * stamp has the slot, and what follows completes a call whose SYN has passed.
 */
static __always_inline bool is_redirected_call(const struct __sk_buff *skb,
                                               const struct sandbox *sandbox,
                                               const struct attempt *call, bool is_syn)
{
    return came_over_loopback(skb) &&
           skb->tc_index == (is_syn ? SENDER_SANDBOX | sandbox->ref.slot : SENDER_IP_SOCKET) &&
           is_local(sandbox, &call->to.address);
}

/* A packet for a TCP listener. What it accepts inherits its state. */
static __always_inline enum outcome check_caller(struct __sk_buff *skb,
                                                 const struct sandbox *sandbox,
                                                 struct socket_state *state, struct attempt *call,
                                                 bool is_syn)
{
    state->cached_generation = 0;
    state->conn.checking = false;
    state->role = ROLE_SERVER;
    if (state->conn.of_relay)
        return is_own_call(skb, sandbox, call) ? PASS : REFUSE;
    if (is_redirected_call(skb, sandbox, call, is_syn))
        return PASS;
    if (sandbox->slot->inbound_closed && spoofs_local(skb, sandbox, call))
        return refuse(sandbox, call, REASON_FORGED_SOURCE);
    if (judge_inbound(sandbox, &call->to.address, came_over_loopback(skb))) {
        if (is_syn && !is_own_call(skb, sandbox, call))
            report_peer(sandbox, call);
        return PASS;
    }

    /* In audit mode the first reply reports it. */
    if (sandbox->active.audit || is_own_call(skb, sandbox, call))
        return PASS;
    call->judgement.reason = halt_or(sandbox, REASON_INBOUND);
    return conclude(sandbox, call);
}

static __noinline enum outcome check_inbound(struct __sk_buff *skb, struct bpf_sock *sk, bool tcp)
{
    struct packet packet = {};
    struct sandbox sandbox;

    if (!sandbox_from_cgroup(&sandbox))
        return REFUSE;

    struct socket_state *state = socket_state(&sandbox, sk);
    if (!state)
        return REFUSE;
    if (!tcp && state->cached_generation == sandbox.active.generation && !state->by_header &&
        has_plain_header(skb)) {
        count_cached_datagram(skb, &sandbox, state, RECEIVED);
        return PASS;
    }

    /* A reply would follow a source route back. A datagram is delivered, but opens no flow. */
    if (parse_packet(skb, &packet) != REASON_OK)
        return tcp ? REFUSE : PASS;

    /*
     * A workload could write this itself, to have its "reply" sent anywhere. A node's proxy, whose
     * sockets are in the namespace and not in the sandbox, calls with its own client's address.
     */
    if (came_over_loopback(skb) && !is_local(&sandbox, &packet.from.address) &&
        !address_equal(&packet.from.address, &packet.to.address) &&
        !(tcp && skb->tc_index == SENDER_IP_SOCKET))
        return tcp ? REFUSE : PASS;

    struct attempt call = {
        .to = packet.from, .from = packet.to, .state = state, .layer = LAYER_PACKET};

    if (tcp)
        return check_caller(skb, &sandbox, state, &call, packet.tcp_flags & TCP_SYN);

    const __u32 bytes = datagram_payload(skb->len, packet.transport, call.to.protocol);

    if (call.to.protocol == IPPROTO_UDP)
        note_udp_peer(skb, &sandbox, state, &call, bytes);
    else if (!came_over_loopback(skb))
        count_datagram(&sandbox, &call, RECEIVED, bytes, false);
    return PASS;
}

static __always_inline bool is_upstream_query(struct __sk_buff *skb)
{
    const __u32 offset = skb->protocol == bpf_htons(ETH_P_IP) ? offsetof(struct iphdr, ttl)
                                                              : offsetof(struct ipv6hdr, hop_limit);
    __u8 hops = 0;

    return came_over_loopback(skb) && !bpf_skb_load_bytes(skb, offset, &hops, sizeof(hops)) &&
           hops == DNS_UPSTREAM_HOPS;
}

static __always_inline bool is_tcp_over_ipv4(const struct __sk_buff *skb)
{
    const __u8 *data = (void *)(long)skb->data;

    return data + sizeof(struct iphdr) <= (__u8 *)(long)skb->data_end && data[0] >> 4 == 4 &&
           data[offsetof(struct iphdr, protocol)] == IPPROTO_TCP;
}

SEC("cgroup_skb/ingress")
int egress_inbound(struct __sk_buff *skb)
{
    struct bpf_sock *sk = skb->sk;

    /* As below, for the commonest packet, without the call that tells the socket's protocol. */
    if (sk && sk->state != BPF_TCP_LISTEN && is_tcp_over_ipv4(skb))
        return PASS;
    if (sk)
        sk = bpf_sk_fullsock(sk);
    if (!sk)
        return PASS;

    const bool tcp = sk->protocol == IPPROTO_TCP;
    if (tcp && sk->state != BPF_TCP_LISTEN)
        return PASS;
    if (is_upstream_query(skb))
        return REFUSE;

    /* A raw socket gets a copy of what is meant for others. */
    if (!tcp && sk->type != SOCK_DGRAM)
        return PASS;
    return check_inbound(skb, sk, tcp) == PASS ? PASS : REFUSE;
}
