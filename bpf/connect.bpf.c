/*
 * The hooks in socket(), connect() and sendmsg(). They know the process and the destination that
 * it asked for, refuse at once, and turn port 53 to the sandbox's resolver and some TCP to its
 * relay. What they cannot settle they leave to the packet hook, by setting `by_header`.
 */
#include <linux/errno.h>

#include "dns_redirect.h"
#include "flows.h"
#include "steer.h"

char LICENSE[] SEC("license") __weak = "Dual BSD/GPL";

enum call {
    CALL_CONNECT,
    CALL_SENDMSG,
};

/* One call, whatever its address family. */
struct request {
    struct attempt attempt;
    struct address source; /* from a control message, or else what the socket is bound to */
    enum call call;
    bool chose_source;
    bool redirect; /* set here: send it to the resolver instead */
};

/*
 * Whether a destination that no rule allows may yet be the sandbox's own listener, or a closed
 * local port. Only the packet hook can be sure: a wildcard listener matches remote addresses too.
 */
static __always_inline bool may_be_own(struct bpf_sock_addr *context, const struct sandbox *sandbox,
                                       struct attempt *attempt)
{
    const struct destination anyone = {};

    if (!is_local(sandbox, &attempt->to.address))
        return false;

    struct bpf_sock *listener = socket_lookup(context, &anyone, &attempt->to);
    if (!listener)
        return true;

    const struct socket_state *state = bpf_sk_storage_get(&sockets, listener, 0, 0);
    const bool own = (state && state->sandbox == sandbox->ref.id) || sandbox->slot->old_listeners;

    bpf_sk_release(listener);
    if (!own && attempt->judgement.reason != REASON_DENY_RULE)
        attempt->judgement.reason = REASON_FOREIGN_LISTENER;
    return own;
}

/* A closed port refuses at once, so that the client goes on to the name's next address. */
static OWN_FRAME bool is_own_or_closed(struct bpf_sock_addr *context, const struct sandbox *sandbox,
                                       const struct destination *to)
{
    const struct destination anyone = {};
    struct bpf_sock *listener = socket_lookup(context, &anyone, to);
    if (!listener)
        return true;

    const struct socket_state *state = bpf_sk_storage_get(&sockets, listener, 0, 0);
    const bool own = state && state->sandbox == sandbox->ref.id;

    bpf_sk_release(listener);
    return own;
}

static __always_inline void turn_to_relay(struct socket_state *state)
{
    state->conn = (struct conn_state){.relayed = true};
    state->by_header = true;
}

static __always_inline enum outcome check_destination(struct bpf_sock_addr *context,
                                                      const struct sandbox *sandbox,
                                                      struct socket_state *state,
                                                      struct attempt *attempt)
{
    const bool udp = attempt->to.protocol == IPPROTO_UDP;

    /* It stands for a local address that depends on what the socket is bound to. */
    if (is_unspecified(&attempt->to.address)) {
        state->by_header = true;
        attempt->to.address = loopback_like(&attempt->to.address);
    }

    /* A local listener may be its own, which is in no zone. The packet hook can tell. */
    const bool local = is_local(sandbox, &attempt->to.address);
    const struct conn_state fresh = {.name = udp ? ANY_NAME : state->conn.name,
                                     .form = state->conn.form,
                                     .admitted = state->conn.of_relay && !udp,
                                     .checking = !udp && !state->conn.proxied,
                                     .of_relay = state->conn.of_relay,
                                     .judged = state->conn.judged,
                                     .dry_run = local};

    judge(sandbox, &attempt->to, &fresh, &attempt->judgement);
    if (attempt->judgement.reason == REASON_OK) {
        if (udp)
            flow_note(sandbox, attempt->from.port, &attempt->to, FLOW_FROM_SANDBOX);
    } else if (udp && flow_is_reply(sandbox, attempt, local)) {
        state->checked_generation = sandbox->active.generation;
        return PASS;
    } else if (may_be_own(context, sandbox, attempt)) {
        state->by_header = true;
        return PASS;
    }

    if (conclude(sandbox, attempt) == REFUSE)
        return REFUSE;
    state->checked_generation = sandbox->active.generation;
    if (!udp && !fresh.of_relay && needs_relay(sandbox, &attempt->to, &attempt->judgement) &&
        !(local && is_own_or_closed(context, sandbox, &attempt->to))) {
        turn_to_relay(state);
        return PASS;
    }
    state->conn.checking = attempt->judgement.needs_name && !state->conn.proxied;
    if (!udp)
        remember_conditions(&state->conn, &attempt->judgement);
    else if (attempt->judgement.uncached && state->role != ROLE_CLIENT)
        state->by_header = true;
    return PASS;
}

/* Each TCP connect starts afresh: the kernel calls this hook only on a closed socket. */
static __always_inline void begin_connection(struct socket_state *state,
                                             const struct request *request)
{
    state->cached_generation = 0;
    state->checked_generation = 0;
    state->role = ROLE_CLIENT;
    state->orig_dst = request->attempt.to;
    state->by_header = request->redirect;
    state->chose_source = request->chose_source;
    if (!state->conn.proxied)
        state->conn =
            (struct conn_state){.of_relay = state->conn.of_relay, .judged = state->conn.judged};
}

static __always_inline enum outcome connect_tcp(struct bpf_sock_addr *context,
                                                const struct sandbox *sandbox,
                                                struct socket_state *state, struct request *request)
{
    struct attempt *attempt = &request->attempt;
    const bool to_proxy = !request->redirect && is_proxy(sandbox, &attempt->to);

    /* It is judged by where the proxy will take it, and must go nowhere else. */
    if (state->conn.proxied && !to_proxy)
        return refuse(sandbox, attempt, REASON_NO_RULE);
    if (state->conn.proxied)
        attempt->to = state->orig_dst;
    begin_connection(state, request);
    if (request->redirect)
        return PASS;
    if (!to_proxy || state->conn.proxied)
        return check_destination(context, sandbox, state, attempt);

    const enum reason halt = halt_or(sandbox, state->conn.of_relay ? REASON_NO_RULE : REASON_OK);
    if (halt != REASON_OK)
        return refuse(sandbox, attempt, halt);
    turn_to_relay(state);
    return PASS;
}

/*
 * `orig_dst` describes a UDP socket's packets only while the socket has had no other destination. A
 * connect can fail after this hook, and a corked datagram keeps the destination that it began with.
 */
static __always_inline void note_udp_destination(struct socket_state *state,
                                                 const struct request *request)
{
    if (state->role == ROLE_CLIENT) {
        if (!destination_equal(&state->orig_dst, &request->attempt.to))
            state->by_header = true;
    } else if (state->role == ROLE_NEW && request->call == CALL_CONNECT) {
        if (state->checked_generation || request->redirect ||
            is_unspecified(&request->attempt.to.address))
            state->by_header = true;
        state->orig_dst = request->attempt.to;
        state->role = ROLE_CLIENT;
    }
}

static __noinline enum outcome handle(struct bpf_sock_addr *context, const struct sandbox *sandbox,
                                      struct request *request)
{
    struct attempt *attempt = &request->attempt;
    struct bpf_sock *sk = context->sk;
    struct socket_state *state = socket_state(sandbox, sk);

    attempt->layer = LAYER_CONNECT;
    attempt->from = socket_local(sk);
    if (!state)
        return refuse(sandbox, attempt, REASON_NO_RESOURCES);

    attempt->state = state;
    if (!state->conn.of_relay)
        socket_note_process(state);
    if (is_unspecified(&request->source))
        request->source = attempt->from.address;
    /* Loopback is always its own, whatever NAT makes of it in a reply. */
    request->chose_source = !address_is_loopback(&request->source);
    request->redirect = attempt->to.port == DNS_PORT;
    if (request->redirect && request->call == CALL_CONNECT)
        state->dns_server = attempt->to.address;

    if (attempt->to.protocol == IPPROTO_TCP) {
        if (state->role != ROLE_NEW)
            bpf_sk_storage_delete(&hellos, sk);
        return connect_tcp(context, sandbox, state, request);
    }

    if (request->chose_source)
        state->chose_source = true;

    /* A connected send comes here, with no address, when it has control messages. */
    if (request->call == CALL_SENDMSG && !attempt->to.port)
        return PASS;
    note_udp_destination(state, request);

    /* Resolver libraries connect UDP sockets only to sort addresses, so the first send decides. */
    if (request->call == CALL_CONNECT || request->redirect)
        return PASS;
    return check_destination(context, sandbox, state, attempt);
}

static __always_inline bool is_tcp_or_udp(const struct bpf_sock_addr *context)
{
    return context->type != SOCK_RAW &&
           (context->protocol == IPPROTO_TCP || context->protocol == IPPROTO_UDP);
}

static __always_inline struct destination requested(const struct bpf_sock_addr *context, int family)
{
    return (struct destination){
        .address = family == AF_INET ? address_from_v4(FIELD(context->user_ip4))
                                     : ADDRESS_FROM_V6(context->user_ip6),
        .port = bpf_ntohs(FIELD(context->user_port)),
        .protocol = context->protocol,
    };
}

static __always_inline void rewrite(struct bpf_sock_addr *context, int family,
                                    const struct address *address, __u16 port)
{
    if (family == AF_INET) {
        *(volatile __u32 *)&context->user_ip4 = address->words[3];
    } else {
        *(volatile __u32 *)&context->user_ip6[0] = address->words[0];
        *(volatile __u32 *)&context->user_ip6[1] = address->words[1];
        *(volatile __u32 *)&context->user_ip6[2] = address->words[2];
        *(volatile __u32 *)&context->user_ip6[3] = address->words[3];
    }
    context->user_port = bpf_htons(port);
}

static __always_inline bool is_resolver(const struct sandbox *sandbox,
                                        const struct destination *peer)
{
    return peer->port == sandbox->slot->dns_port && is_local(sandbox, &peer->address);
}

/* Replaces the request's destination, which is on port 53, with an endpoint of the resolver, if one
 * is free. */
static __noinline bool redirect(struct bpf_sock_addr *context, const struct sandbox *sandbox,
                                struct request *request)
{
    struct attempt *attempt = &request->attempt;
    const struct socket_state *state = attempt->state;
    const bool connects = request->call == CALL_CONNECT;
    struct bpf_sock *sk = context->sk;
    struct destination resolver = socket_peer(sk);

    /* A connected socket hears only its peer, even when it names the server again. */
    if (!connects && state && address_equal(&state->dns_server, &attempt->to.address) &&
        is_resolver(sandbox, &resolver)) {
        attempt->to = resolver;
        return true;
    }

    /* Replies over IPv4 come in by loopback, which a socket that is bound to a device never hears.
     */
    if (sk->bound_dev_if && address_is_v4(&attempt->to.address))
        resolver.address = loopback_like(&attempt->to.address);
    else
        choose_resolver_address(sandbox, &attempt->to, &request->source, connects,
                                &resolver.address);
    resolver.port = sandbox->slot->dns_port;
    if (!connects) {
        const int tag = take_tag(sk, &attempt->to.address);

        if (tag == NO_TAG)
            return false;
        apply_tag(sandbox->slot, tag, &resolver);
    }
    attempt->to = resolver;
    return true;
}

static __always_inline enum outcome outbound(struct bpf_sock_addr *context, int family,
                                             struct request *request)
{
    struct attempt *attempt = &request->attempt;
    struct sandbox sandbox;

    if (!sandbox_from_cgroup(&sandbox))
        return REFUSE;
    if (!is_tcp_or_udp(context))
        return PASS;

    attempt->to = requested(context, family);
    if (handle(context, &sandbox, request) == REFUSE)
        return REFUSE;
    if (attempt->state && attempt->state->conn.relayed) {
        attempt->to.address = loopback_like(&attempt->to.address);
        rewrite(context, family, &attempt->to.address,
                relay_port_for(&sandbox, &attempt->to.address));
        return PASS;
    }
    if (!request->redirect)
        return PASS;
    if (!redirect(context, &sandbox, request)) {
        refuse(&sandbox, attempt, REASON_NO_RESOURCES);
        return REFUSE;
    }
    rewrite(context, family, &attempt->to.address, attempt->to.port);
    return PASS;
}

/* Shows the resolver as the server that the socket asked, since clients check who answers. */
static __always_inline enum outcome restore_server(struct bpf_sock_addr *context, int family)
{
    struct bpf_sock *sk = context->sk;
    struct sandbox sandbox;

    if (!sandbox_from_cgroup(&sandbox))
        return PASS;

    const struct destination sender = requested(context, family);
    if (!is_resolver_port(sandbox.slot, sender.port))
        return PASS;

    const struct destination peer = socket_peer(sk);
    const struct address *server = NULL;

    if (destination_equal(&sender, &peer) && is_resolver(&sandbox, &peer)) {
        const struct socket_state *state = bpf_sk_storage_get(&sockets, sk, 0, 0);

        if (state &&
            (state->dns_server.words[0] | state->dns_server.words[2] | state->dns_server.words[3]))
            server = &state->dns_server;
    } else {
        server = release_tag(sk, tag_of(&sandbox, &sender));
    }
    if (server)
        rewrite(context, family, server, DNS_PORT);
    return PASS;
}

/* The same for the relay. */
static __always_inline enum outcome restore_peer(struct bpf_sock_addr *context, int family)
{
    const struct socket_state *state = bpf_sk_storage_get(&sockets, context->sk, 0, 0);

    if (!state || !state->conn.relayed)
        return restore_server(context, family);
    rewrite(context, family, &state->orig_dst.address, state->orig_dst.port);
    return PASS;
}

SEC("cgroup/sock_create")
int egress_socket(struct bpf_sock *sk)
{
    struct sandbox sandbox;

    if (!sandbox_from_cgroup(&sandbox))
        return REFUSE;

    /* MPTCP and SMC open further paths by themselves. On this error clients fall back to TCP. */
    if (sk->type == SOCK_STREAM && sk->protocol > IPPROTO_RAW) {
        bpf_set_retval(-EPROTONOSUPPORT);
        return REFUSE;
    }

    struct socket_state *state = socket_state(&sandbox, sk);
    if (state) {
        state->role = ROLE_NEW;
        socket_note_process(state);
        state->conn.of_relay =
            sandbox.slot->relay_cgroup && state->process.cgroup == sandbox.slot->relay_cgroup;
    }
    return PASS;
}

SEC("cgroup/connect4")
int egress_connect4(struct bpf_sock_addr *context)
{
    return outbound(context, AF_INET, &(struct request){.call = CALL_CONNECT});
}

SEC("cgroup/connect6")
int egress_connect6(struct bpf_sock_addr *context)
{
    return outbound(context, AF_INET6, &(struct request){.call = CALL_CONNECT});
}

SEC("cgroup/sendmsg4")
int egress_sendmsg4(struct bpf_sock_addr *context)
{
    struct request request = {.call = CALL_SENDMSG,
                              .source = address_from_v4(context->msg_src_ip4)};

    return outbound(context, AF_INET, &request);
}

SEC("cgroup/sendmsg6")
int egress_sendmsg6(struct bpf_sock_addr *context)
{
    struct request request = {.call = CALL_SENDMSG,
                              .source = ADDRESS_FROM_V6(context->msg_src_ip6)};

    return outbound(context, AF_INET6, &request);
}

SEC("cgroup/recvmsg4")
int egress_recvmsg4(struct bpf_sock_addr *context)
{
    return restore_server(context, AF_INET);
}

SEC("cgroup/recvmsg6")
int egress_recvmsg6(struct bpf_sock_addr *context)
{
    return restore_server(context, AF_INET6);
}

SEC("cgroup/getpeername4")
int egress_peer4(struct bpf_sock_addr *context)
{
    return restore_peer(context, AF_INET);
}

SEC("cgroup/getpeername6")
int egress_peer6(struct bpf_sock_addr *context)
{
    return restore_peer(context, AF_INET6);
}
