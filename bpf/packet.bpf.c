/*
 * The cgroup packet hooks. The outbound one is the authority: it sees every IP packet of the
 * sandbox's sockets, after local NAT and before fragmentation. The inbound one notes who may be
 * answered.
 */
#include "flows.h"
#include "link_control.h"
#include "name_check.h"
#include "upload.h"

#define MAX_CGROUP_DEPTH 32
#define PACKET_LOOPBACK 5

enum listener {
    LISTENER_NONE,
    LISTENER_OWN,
    LISTENER_FOREIGN,
    LISTENER_FOREIGN_RESOLVER,
};

/* One outbound packet that has no cached verdict. */
struct outbound {
    struct packet packet;
    struct attempt attempt;
    struct socket_state *state;
    bool on_loopback;
};

static __always_inline bool is_in_cgroup(struct bpf_sock *sk, __u64 cgroup_id)
{
    for (int level = 0; level < MAX_CGROUP_DEPTH; level++) {
        const __u64 ancestor = bpf_sk_ancestor_cgroup_id(sk, level);

        if (ancestor == cgroup_id || !ancestor)
            return ancestor;
    }
    return false;
}

static __noinline enum listener find_listener(struct __sk_buff *skb, const struct sandbox *sandbox,
                                              const struct destination *from,
                                              const struct destination *to)
{
    struct bpf_sock *sk = socket_lookup(skb, from, to);
    if (!sk)
        return LISTENER_NONE;

    const struct socket_state *state = bpf_sk_storage_get(&sockets, sk, 0, 0);
    const bool marked = state && state->sandbox == sandbox->ref.id;
    enum listener listener = LISTENER_FOREIGN;

    if (!marked && state && state->role == ROLE_RESOLVER)
        listener = LISTENER_FOREIGN_RESOLVER;
    else if (marked || is_in_cgroup(sk, sandbox->slot->target_id))
        listener = LISTENER_OWN;
    bpf_sk_release(sk);
    return listener;
}

static __always_inline void cache_verdict(const struct sandbox *sandbox, struct outbound *out)
{
    out->state->on_loopback = out->on_loopback;
    if (!out->state->claim.checking && !out->state->claim.watched)
        out->state->passes = sandbox->view.generation;
}

static __always_inline void judge_attempt(const struct sandbox *sandbox, struct attempt *attempt,
                                          const struct claim *claim)
{
    judge(sandbox, &attempt->to, claim, &attempt->judgement);
    if (attempt->to.port == DNS_PORT)
        attempt->judgement.reason = REASON_DNS_BYPASS;
}

/* The reset of a connection that the daemon is ending is no new attempt. */
static __always_inline enum outcome conclude_packet(const struct sandbox *sandbox,
                                                    const struct outbound *out)
{
    if (out->attempt.judgement.reason != REASON_RULE && !sandbox->view.audit &&
        out->packet.tcp_flags & TCP_RST)
        return REFUSE;
    return conclude(sandbox, &out->attempt);
}

/*
 * A closed local port should be an ordinary refusal. But the lookup misses a listener that is bound
 * to a device other than loopback, so any other local address gets no more than an empty SYN.
 */
static __always_inline bool may_probe_closed_port(const struct outbound *out)
{
    return out->on_loopback && (address_is_loopback(&out->packet.to.address) ||
                                (out->packet.tcp_flags & TCP_SYN && !out->packet.has_payload));
}

/* The rules' say on a TCP or UDP packet, given who would receive it here. */
static __always_inline enum outcome apply_rules(const struct sandbox *sandbox, struct outbound *out,
                                                enum listener listener)
{
    struct attempt *attempt = &out->attempt;
    struct socket_state *state = out->state;
    const bool tcp = attempt->to.protocol == IPPROTO_TCP;
    const bool one_destination = tcp || (state->role == ROLE_CLIENT && !state->by_header);
    struct claim claim = {};

    if (one_destination)
        claim = state->claim;
    if (out->packet.tcp_flags & TCP_SYN)
        claim.checking = true;
    claim.only_asks = listener == LISTENER_NONE && may_probe_closed_port(out);
    judge_attempt(sandbox, attempt, &claim);

    const bool allowed = attempt->judgement.reason == REASON_RULE;
    if (!allowed) {
        if (!tcp && flow_is_reply(sandbox, attempt))
            return PASS;
        if (claim.only_asks)
            return PASS;
        if (listener == LISTENER_FOREIGN && attempt->judgement.reason == REASON_PRIVATE)
            attempt->judgement.reason = REASON_FOREIGN_LISTENER;
    }

    /* An earlier generation has counted this connection, or sendmsg this datagram. */
    const bool counted =
        allowed && (one_destination ? claim.admitted : state->vetted == sandbox->view.generation);
    if (!counted && conclude_packet(sandbox, out) == REFUSE)
        return REFUSE;

    if (one_destination) {
        state->claim.admitted = true;
        state->claim.checking = claim.checking && attempt->judgement.needs_name;
        claim_note_terms(&state->claim, &attempt->judgement);
        if (tcp)
            state->vetted = sandbox->view.generation;
        if (tcp || !out->on_loopback)
            cache_verdict(sandbox, out);
    } else {
        /* A connected send passes no sendmsg hook. */
        flow_note(sandbox, attempt->from.port, &attempt->to, false);
    }
    return PASS;
}

/* Whether a connection from before the attach came in: the sandbox listens on its local port. */
static __always_inline bool was_accepted(struct __sk_buff *skb, const struct sandbox *sandbox,
                                         const struct outbound *out)
{
    const struct destination anyone = {};

    return (out->packet.tcp_flags & (TCP_SYN | TCP_ACK)) != TCP_SYN &&
           find_listener(skb, sandbox, &anyone, &out->attempt.from) == LISTENER_OWN;
}

static __always_inline enum outcome check_reply(const struct sandbox *sandbox, struct outbound *out,
                                                enum listener listener)
{
    const bool is_own = out->on_loopback && listener != LISTENER_FOREIGN;

    if (!is_own && !judge_inbound(sandbox, &out->attempt.to.address)) {
        out->attempt.judgement.reason = halt_or(sandbox, REASON_INBOUND);
        if (conclude_packet(sandbox, out) == REFUSE)
            return REFUSE;
    }
    cache_verdict(sandbox, out);
    return PASS;
}

static __always_inline enum outcome check_tcp(struct __sk_buff *skb, const struct sandbox *sandbox,
                                              struct outbound *out, enum listener listener)
{
    struct socket_state *state = out->state;

    if (state->role == ROLE_OLD && !state->claim.admitted && was_accepted(skb, sandbox, out))
        state->role = ROLE_SERVER;
    if (state->role == ROLE_SERVER)
        return check_reply(sandbox, out, listener);

    /* Another process could take the port between this look at a SYN and its delivery. */
    if (listener == LISTENER_OWN) {
        if (!(out->packet.tcp_flags & TCP_SYN)) {
            state->claim.checking = false;
            cache_verdict(sandbox, out);
        }
        return PASS;
    }

    if (state->role == ROLE_CLIENT && state->by_header) {
        out->attempt.to = out->packet.to;
    } else if (state->role == ROLE_CLIENT) {
        out->attempt.to = state->asked;
        if (state->vetted)
            state->claim.admitted = true;
        if (state->vetted == sandbox->view.generation && !state->claim.watched) {
            cache_verdict(sandbox, out);
            return PASS;
        }
    }
    return UNDECIDED;
}

static __always_inline enum outcome check_udp(const struct sandbox *sandbox, struct outbound *out,
                                              enum listener listener)
{
    const struct socket_state *state = out->state;

    if (listener == LISTENER_OWN)
        return PASS;
    if (state->by_header || state->role == ROLE_OLD)
        return UNDECIDED;
    if (state->role == ROLE_CLIENT) {
        out->attempt.to = state->asked;
        return UNDECIDED;
    }

    /* It was never connected, so sendmsg vetted every datagram that it did not redirect. */
    const bool redirected = address_is_loopback(&out->packet.to.address) &&
                            out->packet.to.port == sandbox->slot->dns_port;
    return state->vetted == sandbox->view.generation && !redirected ? PASS : UNDECIDED;
}

/* Raw and ping sockets, and every protocol but TCP and UDP. */
static __always_inline enum outcome check_other(const struct sandbox *sandbox, struct outbound *out,
                                                bool raw)
{
    struct attempt *attempt = &out->attempt;
    const __u8 protocol = attempt->to.protocol;

    judge_attempt(sandbox, attempt, &(struct claim){.raw = raw});

    /* A ping of a local address reaches no listener: only the kernel answers. */
    if (attempt->judgement.reason != REASON_RULE && out->on_loopback && !raw &&
        (protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6))
        return PASS;
    return conclude(sandbox, attempt);
}

static __noinline enum outcome check_outbound(struct __sk_buff *skb, const struct sandbox *sandbox,
                                              struct bpf_sock *sk, struct outbound *out)
{
    struct attempt *attempt = &out->attempt;
    const enum reason fault = parse_packet(skb, &out->packet);
    const bool raw = sk->type == SOCK_RAW;
    const bool tcp = !raw && sk->protocol == IPPROTO_TCP;
    const bool udp = !raw && sk->protocol == IPPROTO_UDP;
    const bool listening = tcp && sk->state == BPF_TCP_LISTEN;
    struct socket_state *state = socket_state(sandbox, sk);

    attempt->layer = LAYER_PACKET;
    attempt->to = out->packet.to;
    attempt->from = out->packet.from;
    attempt->state = state;
    out->on_loopback = skb->ifindex == LOOPBACK_IFINDEX;
    if (tcp && !listening) {
        attempt->to = tcp_peer(sk);
        attempt->from = socket_local(sk);
        attempt->from.protocol = IPPROTO_TCP;
        attempt->socket = bpf_get_socket_cookie(skb);
    } else if (udp) {
        attempt->from.port = sk->src_port;
    }

    if (fault != REASON_RULE)
        return refuse(sandbox, attempt, fault);
    if (!state)
        return refuse(sandbox, attempt, REASON_NO_RESOURCES);
    if (raw && state->role == ROLE_OLD && is_own_discovery(skb, sandbox, &out->packet))
        return PASS;

    /* Bound to a device, a socket sends even its local traffic to that device's gateway. */
    if (!out->on_loopback && is_local(sandbox, &out->packet.to.address))
        return refuse(sandbox, attempt,
                      state->asked.port == DNS_PORT ||
                              out->packet.to.port == sandbox->slot->dns_port
                          ? REASON_DNS_BYPASS
                          : REASON_SOURCE_ROUTE);
    if (listening)
        return PASS;
    out->state = state;

    /* Errors quote the packet and go to its source, so a forged one would be a way out. */
    const bool kernel_chose = tcp ? state->role != ROLE_CLIENT || !state->chose_source
                                  : udp && state->role != ROLE_OLD && !state->chose_source;
    if (!kernel_chose && !is_local(sandbox, &attempt->from.address))
        return refuse(sandbox, attempt, REASON_FORGED_SOURCE);

    enum listener listener = LISTENER_NONE;
    const __u8 protocol = out->packet.to.protocol;

    if (out->on_loopback && (protocol == IPPROTO_TCP || protocol == IPPROTO_UDP))
        listener = find_listener(skb, sandbox, &out->packet.from, &out->packet.to);
    if (listener == LISTENER_FOREIGN_RESOLVER)
        return refuse(sandbox, attempt, REASON_FOREIGN_LISTENER);

    if (!tcp && !udp)
        return check_other(sandbox, out, raw);

    const enum outcome outcome =
        tcp ? check_tcp(skb, sandbox, out, listener) : check_udp(sandbox, out, listener);
    return outcome == UNDECIDED ? apply_rules(sandbox, out, listener) : outcome;
}

/* For a segment whose destination has passed, on a connection that has yet to show its name. */
static __noinline enum outcome check_name(struct __sk_buff *skb, const struct sandbox *sandbox,
                                          struct bpf_sock *sk, struct outbound *out)
{
    struct socket_state *state = out->state;
    struct stream stream = {
        .skb = skb,
        .sandbox = sandbox,
        .attempt = &out->attempt,
        .hello = bpf_sk_storage_get(&hellos, sk, 0, BPF_SK_STORAGE_GET_F_CREATE),
        .claim = &state->claim,
    };

    if (!stream.hello)
        return refuse(sandbox, &out->attempt, REASON_NO_RESOURCES);

    /* The address is allowed, so the server may hear that the connection is over. */
    if (out->packet.tcp_flags & TCP_RST)
        return PASS;

    const enum stream_result result = check_stream(&stream, &out->packet);
    if (result == STREAM_OPEN)
        return PASS;
    if (result == STREAM_EARLY ||
        (result == STREAM_REFUSED && conclude(sandbox, &out->attempt) == REFUSE))
        return REFUSE;
    state->claim.checking = false;
    cache_verdict(sandbox, out);
    return PASS;
}

static __always_inline bool has_cached_verdict(const struct __sk_buff *skb,
                                               const struct sandbox *sandbox, struct bpf_sock *sk)
{
    const struct socket_state *state = bpf_sk_storage_get(&sockets, sk, 0, 0);

    if (!state || state->passes != sandbox->view.generation || !has_plain_header(skb))
        return false;

    const bool holds_for_tcp = !state->on_loopback || skb->ifindex == LOOPBACK_IFINDEX;
    const bool holds_for_udp = !state->by_header && !state->chose_source;

    /* Usually both do, which saves the call that tells the protocol. */
    if (holds_for_tcp && holds_for_udp)
        return true;
    sk = bpf_sk_fullsock(sk);
    return sk && (sk->protocol == IPPROTO_TCP ? holds_for_tcp : holds_for_udp);
}

SEC("cgroup_skb/egress")
int egress_outbound(struct __sk_buff *skb)
{
    struct bpf_sock *sk = skb->sk;
    struct sandbox sandbox;

    if (!sk || !sandbox_from_cgroup(&sandbox))
        return REFUSE;
    if (has_cached_verdict(skb, &sandbox, sk))
        return PASS;
    sk = bpf_sk_fullsock(sk);
    if (!sk)
        return REFUSE;

    struct outbound out = {};
    if (check_outbound(skb, &sandbox, sk, &out) != PASS)
        return REFUSE;
    if (out.state && out.state->claim.checking && check_name(skb, &sandbox, sk, &out) != PASS)
        return REFUSE;
    if (!out.state || !out.attempt.judgement.capped)
        return PASS;

    const bool is_stream = sk->type == SOCK_STREAM;
    return upload_pay(skb, &sandbox, &out.attempt, &out.packet,
                      is_stream ? &out.state->claim : NULL) == PASS
               ? PASS
               : REFUSE;
}

static __always_inline void note_udp_peer(struct __sk_buff *skb, const struct sandbox *sandbox,
                                          const struct socket_state *state,
                                          const struct packet *packet)
{
    if (state->role == ROLE_CLIENT && !state->by_header && state->claim.admitted)
        return;

    /* Multicast that the host looped back to itself: its source can be anything. */
    if (skb->pkt_type == PACKET_LOOPBACK)
        return;
    if (skb->ingress_ifindex == LOOPBACK_IFINDEX &&
        find_listener(skb, sandbox, &packet->to, &packet->from) != LISTENER_FOREIGN)
        return;
    flow_note(sandbox, packet->to.port, &packet->from, true);
}

/* A packet for a TCP listener. What it accepts inherits its state. */
static __always_inline enum outcome check_caller(struct __sk_buff *skb,
                                                 const struct sandbox *sandbox,
                                                 struct socket_state *state,
                                                 const struct packet *packet)
{
    state->passes = 0;
    state->claim.checking = false;
    state->role = ROLE_SERVER;
    if (judge_inbound(sandbox, &packet->from.address) ||
        (skb->ingress_ifindex == LOOPBACK_IFINDEX &&
         find_listener(skb, sandbox, &packet->to, &packet->from) == LISTENER_OWN))
        return PASS;

    /* In audit mode the first reply reports it. */
    if (sandbox->view.audit)
        return PASS;

    const struct attempt attempt = {
        .to = packet->from,
        .from = packet->to,
        .state = state,
        .judgement = {.reason = halt_or(sandbox, REASON_INBOUND)},
        .layer = LAYER_PACKET,
    };
    return conclude(sandbox, &attempt);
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
    if (!tcp && state->passes == sandbox.view.generation && !state->by_header)
        return PASS;

    /* A reply would follow a source route back. An unread datagram only earns no reply. */
    if (parse_packet(skb, &packet) != REASON_RULE)
        return tcp ? REFUSE : PASS;

    /* A workload could write this itself, to have its "reply" sent anywhere. */
    if (skb->ingress_ifindex == LOOPBACK_IFINDEX && !is_local(&sandbox, &packet.from.address) &&
        !address_equal(&packet.from.address, &packet.to.address))
        return tcp ? REFUSE : PASS;

    if (tcp)
        return check_caller(skb, &sandbox, state, &packet);
    note_udp_peer(skb, &sandbox, state, &packet);
    return PASS;
}

static __always_inline bool is_upstream_query(struct __sk_buff *skb)
{
    const __u32 offset = skb->protocol == bpf_htons(ETH_P_IP) ? offsetof(struct iphdr, ttl)
                                                              : offsetof(struct ipv6hdr, hop_limit);
    __u8 hops = 0;

    return skb->ingress_ifindex == LOOPBACK_IFINDEX &&
           !bpf_skb_load_bytes(skb, offset, &hops, sizeof(hops)) && hops == DNS_UPSTREAM_HOPS;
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
    if (!tcp && (sk->protocol != IPPROTO_UDP || sk->type == SOCK_RAW))
        return PASS;
    return check_inbound(skb, sk, tcp) == PASS ? PASS : REFUSE;
}
