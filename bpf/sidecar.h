/*
 * A mesh's proxy, to which NAT in the sandbox's network namespace turns its connections.
 * docs/datapath.md has the path of each connection.
 */
#pragma once

#include "judge.h"
#include "relay_mark.h"

#define SOL_SOCKET 1
#define SO_MARK 36

/* In the map `seen`, beside the peers that called in. */
#define SEEN_SIDECAR 2

/* is_local(), for the functions below, which cannot take a sandbox. */
static __always_inline bool is_in_namespace(__u32 scope, const struct address *address)
{
    return address_is_loopback(address) || scope_has(scope, address);
}

/*
 * Whether NAT has changed the remote destination of a connected socket to `to`. It goes by the
 * socket's peer, which unlike `orig_dst` includes the work of a load balancer's connect hook.
 *
 * The host's NAT is trusted. In another `scope` it may be the workload's doing, so a packet that it
 * sends off this host is judged by its header.
 */
VERIFIED_ONCE bool follow_nat(struct __sk_buff *skb, __u32 scope, struct socket_state *state,
                              const struct destination *to)
{
    struct bpf_sock *sk = skb->sk;

    if (!sk || !state || !to || state->role == ROLE_NEW || state->role == ROLE_SERVER)
        return false;
    sk = bpf_sk_fullsock(sk);
    if (!sk || (sk->type != SOCK_STREAM && (state->role != ROLE_CLIENT || state->by_header)))
        return false;

    const struct destination peer = socket_peer(sk);

    if (destination_equal(&peer, to) || is_in_namespace(scope, &peer.address))
        return false;
    if (scope != HOST_SCOPE && skb->ifindex != LOOPBACK_IFINDEX)
        state->by_header = true;
    return true;
}

static __always_inline struct flow_key sidecar_key(__u32 sandbox, __u32 uid)
{
    return (struct flow_key){
        .sandbox = sandbox, .remote.address.words[0] = uid, .is_peer = SEEN_SIDECAR};
}

/* A listener that answers over loopback as another host is a sidecar's. It has yet to accept. */
VERIFIED_ONCE bool note_sidecar(struct __sk_buff *skb, __u32 sandbox, __u32 scope,
                                const struct socket_state *state, const struct address *source)
{
    if (!state || !source || is_in_namespace(scope, source))
        return false;

    const struct flow_key key =
        sidecar_key(sandbox, state->process.pid ? state->process.uid : bpf_get_socket_uid(skb));
    const __u32 yes = 1;

    return bpf_map_lookup_elem(&seen, &key) || !bpf_map_update_elem(&seen, &key, &yes, BPF_ANY);
}

/*
 * Whether the relay's connection for a client of this user goes through the mesh. Plain HTTP to a
 * private address does, since the mesh may have to encrypt it. If the sidecar passes that on to the
 * same address, it comes to the relay again, and must then leave directly.
 */
static __always_inline bool belongs_in_mesh(const struct sandbox *sandbox,
                                            const struct destination *to, enum form form, __u32 uid)
{
    const struct rule_value *rule = table_lookup(sandbox->active.table, &to->address);
    const struct flow_key key = sidecar_key(sandbox->ref.id, uid);

    return form == FORM_HTTP && rule && rule->address_class == ADDRESS_PRIVATE &&
           !bpf_map_lookup_elem(&seen, &key);
}

/* userspace/datapath/nat_bypass.c has the rule that acts on the mark. */
static __always_inline bool bypass_mesh(struct bpf_sock *sk)
{
    __u32 mark = RELAY_MARK;

    return !bpf_setsockopt(sk, SOL_SOCKET, SO_MARK, &mark, sizeof(mark));
}
