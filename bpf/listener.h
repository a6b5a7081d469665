/* Whose socket a local packet would reach. */
#pragma once

#include "sandbox.h"

#define MAX_CGROUP_DEPTH 32

enum listener {
    LISTENER_NONE,
    LISTENER_OWN,
    LISTENER_FOREIGN,
    LISTENER_FOREIGN_RESOLVER,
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
