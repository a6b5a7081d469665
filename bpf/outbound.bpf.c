/*
 * The cgroup's outbound packet hook, which is the authority: it sees every IP packet of the
 * sandbox's sockets, after local NAT and before fragmentation.
 */
#include "dns_redirect.h"
#include "flows.h"
#include "link_control.h"
#include "listener.h"
#include "name_check.h"
#include "sidecar.h"
#include "socket_traffic.h"
#include "steer.h"
#include "upload.h"

/* One outbound packet that has no cached verdict. */
struct outbound {
    struct packet packet;
    struct attempt attempt;
    struct socket_state *state;
    bool on_loopback;
    bool to_local;         /* for an address of the sandbox's network namespace */
    bool to_unlisted_host; /* for this host, at an address that `locals` lacks */
    bool is_traffic;       /* it leaves the sandbox, if it passes */
    bool is_first;         /* of a socket that has one destination */
    bool is_translated;    /* NAT has changed the remote destination of a connected socket */
};

static __always_inline void cache_verdict(const struct sandbox *sandbox, struct outbound *out)
{
    /* Only the next packet shows who took the SYN. */
    const bool seeks_proxy = out->state->conn.proxied && out->packet.tcp_flags & TCP_SYN;

    out->state->cached_path = (out->on_loopback ? CACHED_ON_LOOPBACK : 0) |
                              (out->attempt.to.protocol == IPPROTO_TCP ? 0 : CACHED_COUNTED);
    if (!out->state->conn.checking && !out->state->conn.uncached && !seeks_proxy)
        out->state->cached_generation = sandbox->active.generation;
}

static __always_inline void judge_attempt(const struct sandbox *sandbox, struct outbound *out,
                                          struct conn_state *conn)
{
    struct attempt *attempt = &out->attempt;

    /* After NAT the route is that of another address than the one to judge. */
    conn->to_host =
        out->to_unlisted_host && address_equal(&attempt->to.address, &out->packet.to.address);
    judge(sandbox, &attempt->to, conn, &attempt->judgement);
    if (attempt->to.port == DNS_PORT)
        attempt->judgement.reason = REASON_DNS_BYPASS;
}

/* Drops the reset of a denied connection unreported: the daemon causes it by ending the socket. */
static __always_inline enum outcome conclude_packet(const struct sandbox *sandbox,
                                                    const struct outbound *out)
{
    if (out->attempt.judgement.reason != REASON_OK && !sandbox->active.audit &&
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

/* Judges a TCP or UDP packet by the rules. `listener` is the local socket that would get it. */
static __always_inline enum outcome apply_rules(const struct sandbox *sandbox, struct outbound *out,
                                                enum listener listener)
{
    struct attempt *attempt = &out->attempt;
    struct socket_state *state = out->state;
    const bool tcp = attempt->to.protocol == IPPROTO_TCP;
    const bool one_destination = tcp || (state->role == ROLE_CLIENT && !state->by_header);
    struct conn_state conn = {};

    if (one_destination)
        conn = state->conn;
    if (out->packet.tcp_flags & TCP_SYN && !conn.proxied)
        conn.checking = true;
    conn.dry_run = listener == LISTENER_NONE && may_probe_closed_port(out);
    judge_attempt(sandbox, out, &conn);

    const bool allowed = attempt->judgement.reason == REASON_OK;
    if (!allowed) {
        if (!tcp && flow_is_reply(sandbox, attempt, out->on_loopback))
            return PASS;
        if (conn.dry_run)
            return PASS;
        if (listener == LISTENER_FOREIGN && attempt->judgement.reason == REASON_PRIVATE)
            attempt->judgement.reason = REASON_FOREIGN_LISTENER;
    }

    /* Count an allowed connection once, and not a datagram that the sendmsg hook has counted. */
    const bool counted =
        allowed &&
        (one_destination ? conn.admitted : state->checked_generation == sandbox->active.generation);
    if (!counted && conclude_packet(sandbox, out) == REFUSE)
        return REFUSE;

    if (one_destination) {
        out->is_first = !state->conn.admitted;
        state->conn.admitted = true;
        state->conn.to_host = conn.to_host;
        state->conn.checking = conn.checking && attempt->judgement.needs_name;
        remember_conditions(&state->conn, &attempt->judgement);
        if (tcp)
            state->checked_generation = sandbox->active.generation;
        if (tcp || !out->on_loopback)
            cache_verdict(sandbox, out);
    } else {
        /* A connected send passes no sendmsg hook. */
        flow_note(sandbox, attempt->from.port, &attempt->to, FLOW_FROM_SANDBOX);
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

/* A lookup stops at a socket in TIME_WAIT, while a SYN goes on to the listener. */
static __always_inline enum listener
find_receiver(struct __sk_buff *skb, const struct sandbox *sandbox, const struct outbound *out)
{
    const struct destination anyone = {};
    const enum listener found = find_listener(skb, sandbox, &out->packet.from, &out->packet.to);

    if (found != LISTENER_NONE || out->packet.to.protocol != IPPROTO_TCP ||
        (out->packet.tcp_flags & (TCP_SYN | TCP_ACK)) != TCP_SYN)
        return found;
    return find_listener(skb, sandbox, &anyone, &out->packet.to);
}

static __always_inline enum outcome check_reply(const struct sandbox *sandbox, struct outbound *out,
                                                enum listener listener)
{
    const bool is_own = out->on_loopback && listener != LISTENER_FOREIGN;

    if (!is_own && !judge_inbound(sandbox, &out->attempt.to.address, out->on_loopback)) {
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

    if (state->role == ROLE_OLD && !state->conn.admitted && was_accepted(skb, sandbox, out))
        state->role = ROLE_SERVER;
    if (state->role == ROLE_SERVER)
        return check_reply(sandbox, out, listener);

    /*
     * The workload listens where the proxy should, and would be told its password. Or the relay has
     * no bypass, and would get its own connection back from the sidecar.
     */
    if (listener == LISTENER_OWN &&
        (state->conn.proxied ||
         (out->is_translated && state->conn.of_relay && skb->mark == RELAY_MARK)))
        return refuse(sandbox, &out->attempt, REASON_FOREIGN_LISTENER);

    /* Another process could take the port between this look at a SYN and its delivery. */
    if (listener == LISTENER_OWN && !out->is_translated) {
        if (!(out->packet.tcp_flags & TCP_SYN)) {
            /* A socket can be bound to loopback for one segment, and then go on to its server. */
            if (out->to_local || out->to_unlisted_host)
                state->conn.checking = false;
            cache_verdict(sandbox, out);
        } else if (state->conn.relayed && !note_origin(sandbox, state, &out->packet.from)) {
            return refuse(sandbox, &out->attempt, REASON_NO_RESOURCES);
        }
        return PASS;
    }

    /* The relay is down. No other program may take its place, whatever the rules open. */
    if (state->conn.relayed && listener == LISTENER_FOREIGN)
        return refuse(sandbox, &out->attempt, REASON_FOREIGN_LISTENER);

    if (state->role == ROLE_CLIENT && state->by_header) {
        out->attempt.to = out->packet.to;
    } else if (state->role == ROLE_CLIENT) {
        out->attempt.to = state->orig_dst;
        if (state->checked_generation)
            state->conn.admitted = true;
        if (state->checked_generation == sandbox->active.generation && !state->conn.uncached &&
            !out->to_unlisted_host) {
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

    if (listener == LISTENER_OWN && !out->is_translated)
        return PASS;
    if (state->by_header || state->role == ROLE_OLD)
        return UNDECIDED;
    if (state->role == ROLE_CLIENT) {
        out->attempt.to = state->orig_dst;
        return UNDECIDED;
    }

    /* It was never connected, so sendmsg checked every datagram that it did not redirect. */
    const bool redirected =
        out->on_loopback && is_resolver_port(sandbox->slot, out->packet.to.port);
    return state->checked_generation == sandbox->active.generation && !redirected &&
                   !out->to_unlisted_host
               ? PASS
               : UNDECIDED;
}

/* Raw and ping sockets, and every protocol but TCP and UDP. */
static __always_inline enum outcome check_other(const struct sandbox *sandbox, struct outbound *out,
                                                bool raw)
{
    struct attempt *attempt = &out->attempt;
    const __u8 protocol = attempt->to.protocol;

    judge_attempt(sandbox, out, &(struct conn_state){.raw = raw});

    /* A ping of a local address reaches no listener: only the kernel answers. */
    if (attempt->judgement.reason != REASON_OK && out->on_loopback && !raw &&
        (protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6))
        return PASS;
    return conclude(sandbox, attempt);
}

/* A SYN that finds no local listener may still reach one that is bound to a device. */
static __always_inline bool leaves_sandbox(const struct outbound *out, enum listener listener)
{
    if (!out->on_loopback || listener != LISTENER_NONE)
        return listener != LISTENER_OWN;
    return out->to_unlisted_host || (out->packet.tcp_flags & (TCP_SYN | TCP_ACK)) == TCP_SYN;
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
        attempt->to = socket_peer(sk);
        attempt->from = socket_local(sk);
        attempt->from.protocol = IPPROTO_TCP;
        attempt->socket = bpf_get_socket_cookie(skb);
    } else if (udp) {
        attempt->from.port = sk->src_port;
    }

    if (fault != REASON_OK)
        return refuse(sandbox, attempt, fault);
    if (!state)
        return refuse(sandbox, attempt, REASON_NO_RESOURCES);
    if (raw && state->role == ROLE_OLD && is_own_discovery(skb, sandbox, &out->packet))
        return PASS;

    out->to_local = is_local(sandbox, &out->packet.to.address);
    out->to_unlisted_host = out->on_loopback && !out->to_local && sandbox->slot->host_network;

    /* Bound to a device, a socket sends even its local traffic to that device's gateway. */
    if (!out->on_loopback && out->to_local)
        return refuse(sandbox, attempt,
                      state->orig_dst.port == DNS_PORT ||
                              is_resolver_port(sandbox->slot, out->packet.to.port)
                          ? REASON_DNS_BYPASS
                          : REASON_SOURCE_ROUTE);
    if (listening)
        return PASS;
    out->state = state;
    out->is_translated = follow_nat(skb, local_scope(sandbox), state, &out->packet.to);

    /* Errors quote the packet and go to its source, so a forged one would be a way out. */
    const bool kernel_chose = tcp ? state->role != ROLE_CLIENT || !state->chose_source
                                  : udp && state->role != ROLE_OLD && !state->chose_source;
    if (!kernel_chose && !is_local(sandbox, &attempt->from.address))
        return refuse(sandbox, attempt, REASON_FORGED_SOURCE);

    enum listener listener = LISTENER_NONE;
    const __u8 protocol = out->packet.to.protocol;

    if (out->on_loopback && (protocol == IPPROTO_TCP || protocol == IPPROTO_UDP))
        listener = find_receiver(skb, sandbox, out);
    if (listener == LISTENER_FOREIGN_RESOLVER)
        return refuse(sandbox, attempt, REASON_FOREIGN_LISTENER);

    out->is_traffic = leaves_sandbox(out, listener);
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
        .conn = &state->conn,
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
    state->conn.checking = false;
    cache_verdict(sandbox, out);
    return PASS;
}

/* For a packet that has passed with no cached verdict. */
static __always_inline void count_outbound(struct __sk_buff *skb, const struct sandbox *sandbox,
                                           struct bpf_sock *sk, const struct outbound *out)
{
    const struct attempt *attempt = &out->attempt;
    struct socket_state *state = out->state;

    if (sk->type == SOCK_STREAM) {
        struct tcp_stream *stream =
            follow_stream(sandbox, sk, state, attempt, out->packet.tcp_flags & TCP_FIN);

        if (stream && stream->phase == PHASE_BY_PACKET) {
            state->cached_path |= CACHED_COUNTED;
            count_segment(skb, sk, stream, &out->packet);
        }
        return;
    }

    const __u32 bytes = datagram_payload(skb->len, out->packet.transport, attempt->to.protocol);

    if (sk->type == SOCK_RAW || sk->protocol != IPPROTO_UDP || has_one_peer(state)) {
        count_datagram(sandbox, attempt, SENT, bytes, out->is_first);
        return;
    }

    /* What only audit mode lets pass has no flow yet, and its answer would look like a call. */
    struct flow_value *flow = find_flow(sandbox, attempt);
    if (!flow && flow_note(sandbox, attempt->from.port, &attempt->to, FLOW_FROM_SANDBOX))
        flow = find_flow(sandbox, attempt);
    count_in_flow(sandbox, attempt, SENT, bytes, flow);
}

/* What holds for UDP holds for TCP, which usually saves the call that tells the protocol. */
static __always_inline bool keeps_destination(const struct socket_state *state, struct bpf_sock *sk)
{
    if (!state->by_header && !state->chose_source)
        return true;
    sk = bpf_sk_fullsock(sk);
    return sk && sk->protocol == IPPROTO_TCP;
}

/* Passes a connected UDP socket's datagram, or a segment of a connection from before the attach. */
static __always_inline enum outcome count_cached(struct __sk_buff *skb,
                                                 const struct sandbox *sandbox, struct bpf_sock *sk,
                                                 const struct socket_state *state,
                                                 struct packet *packet)
{
    if (sk->protocol != IPPROTO_TCP) {
        count_cached_datagram(skb, sandbox, state, SENT);
        return PASS;
    }

    struct tcp_stream *stream = bpf_sk_storage_get(&tcp_streams, sk, 0, 0);

    *packet = (struct packet){};
    if (stream && stream->phase == PHASE_BY_PACKET && parse_packet(skb, packet) == REASON_OK)
        count_segment(skb, sk, stream, packet);
    return PASS;
}

/* Or Linux 6.1 checks all that follows anew for each constant that a halt puts there. */
VERIFIED_ONCE bool hide_from_verifier(union active_policy *active)
{
    return active;
}

SEC("cgroup_skb/egress")
int egress_outbound(struct __sk_buff *skb)
{
    struct bpf_sock *sk = skb->sk;
    struct sandbox sandbox;
    struct outbound out;

    if (!sk || !sandbox_from_cgroup(&sandbox))
        return REFUSE;

    const struct socket_state *state = bpf_sk_storage_get(&sockets, sk, 0, 0);
    if (state && state->cached_generation == sandbox.active.generation && has_plain_header(skb)) {
        /* An address can move to or from this host while a socket is connected to it. */
        const __u8 path = skb->ifindex == LOOPBACK_IFINDEX ? CACHED_ON_LOOPBACK : 0;
        const __u8 cached = state->cached_path;

        if (cached == path && keeps_destination(state, sk))
            return PASS;
        if (cached == (path | CACHED_COUNTED) && keeps_destination(state, sk)) {
            sk = bpf_sk_fullsock(sk);
            return sk ? count_cached(skb, &sandbox, sk, state, &out.packet) : PASS;
        }
    }
    hide_from_verifier(&sandbox.active);
    sk = bpf_sk_fullsock(sk);
    if (!sk)
        return REFUSE;

    out = (struct outbound){};
    if (check_outbound(skb, &sandbox, sk, &out) != PASS)
        return REFUSE;
    if (!out.state) {
        if (out.on_loopback && sk->state == BPF_TCP_LISTEN)
            note_sidecar(skb, sandbox.ref.id, local_scope(&sandbox), out.attempt.state,
                         &out.packet.from.address);
        return PASS;
    }
    if (out.state->conn.checking && check_name(skb, &sandbox, sk, &out) != PASS)
        return REFUSE;

    /* What NAT has turned to a sidecar is charged when the sidecar sends it on. */
    if (out.attempt.judgement.capped && (out.is_traffic || !out.is_translated) &&
        charge_upload(skb, &sandbox, &out.attempt, &out.packet,
                      sk->type == SOCK_STREAM ? &out.state->conn : NULL) != PASS)
        return REFUSE;
    if (out.is_traffic)
        count_outbound(skb, &sandbox, sk, &out);
    return PASS;
}
