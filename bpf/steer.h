/* Which TCP connections go to the sandbox's relay, and how it learns where they were meant to. */
#pragma once

#include "judge.h"

static __always_inline __u16 relay_port_for(const struct sandbox *sandbox,
                                            const struct address *address)
{
    return address_is_v4(address) ? sandbox->slot->relay_port4 : sandbox->slot->relay_port6;
}

static OWN_FRAME bool has_proxy_at(__u32 sandbox, const struct destination *to)
{
    const struct proxy_key key = {KEY_BITS(struct proxy_key), sandbox, to->address, to->port};

    return bpf_map_lookup_elem(&proxies, &key);
}

static __always_inline bool is_proxy(const struct sandbox *sandbox, const struct destination *to)
{
    return sandbox->slot->has_proxy && has_proxy_at(sandbox->ref.id, to);
}

static __always_inline bool may_be_inspected(const struct sandbox *sandbox,
                                             const struct destination *to,
                                             const struct judgement *judgement)
{
    return judgement->inspected || (sandbox->slot->inspects_all && port_shows_name(to->port));
}

/* For a connection of the workload's that may go ahead. */
static __always_inline bool needs_relay(const struct sandbox *sandbox, const struct destination *to,
                                        const struct judgement *judgement)
{
    return relay_port_for(sandbox, &to->address) &&
           (may_be_inspected(sandbox, to, judgement) || judgement->only_by_host ||
            (sandbox->slot->has_stand_ins && address_is_stand_in(&to->address)));
}

/* At its SYN, when it has a port. The client may be gone by the time that the relay accepts it. */
static OWN_FRAME bool note_origin(const struct sandbox *sandbox, const struct socket_state *state,
                                  const struct destination *from)
{
    const struct origin_key key = {KEY_BITS(struct origin_key), sandbox->ref.id, from->port,
                                   !address_is_v4(&state->orig_dst.address)};
    const struct origin origin = {
        .source = from->address, .to = state->orig_dst, .process = state->process};

    return !bpf_map_update_elem(&origins, &key, &origin, BPF_ANY);
}
