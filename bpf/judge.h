/* The verdict function. Every layer asks it, and nothing else reads the rules. */
#pragma once

#include "sandbox.h"

enum standing {
    STANDING_NEW,      /* a first contact, which a learned address's expiry gates */
    STANDING_ADMITTED, /* a connection that was allowed when it began */
    STANDING_RAW,      /* a raw socket, which only address rules admit */
};

struct judgement {
    __u8 reason; /* REASON_RULE when allowed */
    bool firm;   /* denied in audit mode too */
};

static __always_inline const struct port_value *port_lookup(__u32 port_class,
                                                            const struct destination *to)
{
    const struct port_key key = {
        .bits = KEY_BITS(struct port_key),
        .port_class = port_class,
        .point = bpf_htonl((__u32)to->protocol << 24 | (__u32)to->port << 8),
    };

    return port_class ? bpf_map_lookup_elem(&ports, &key) : NULL;
}

/* What the sandbox's lookups opened. Returns `otherwise` when they have nothing to say. */
static __always_inline enum reason judge_learned(const struct sandbox *sandbox,
                                                 const struct destination *to,
                                                 enum standing standing, enum reason otherwise)
{
    const struct learned_key key = {
        .bits = KEY_BITS(struct learned_key),
        .generation = sandbox->view.generation,
        .address = to->address,
        .name = ANY_NAME,
    };
    struct learned_value *entry = bpf_map_lookup_elem(&learned, &key);
    if (!entry)
        return otherwise;

    const struct port_value *port = port_lookup(entry->ports, to);
    if (!port || port->action != ACTION_ALLOW)
        return otherwise;
    if (standing == STANDING_RAW)
        return REASON_RAW_SOCKET;

    const __u64 now = bpf_ktime_get_boot_ns();
    if (standing == STANDING_NEW && now > entry->expires_ns &&
        now > entry->used_ns + sandbox->slot->address_floor_ns)
        return REASON_EXPIRED_ADDRESS;
    entry->used_ns = now;
    return REASON_RULE;
}

static __noinline void judge(const struct sandbox *sandbox, const struct destination *to,
                             enum standing standing, struct judgement *judgement)
{
    const struct rule_key key = {
        .bits = KEY_BITS(struct rule_key),
        .table = sandbox->view.table,
        .address = to->address,
    };
    const struct rule_value *rule = bpf_map_lookup_elem(&rules, &key);

    if (!rule) {
        *judgement = (struct judgement){.reason = REASON_NO_RESOURCES, .firm = true};
        return;
    }

    const bool host = is_host(sandbox, &to->address);
    const struct port_value *port = port_lookup(host ? rule->host_ports : rule->ports, to);
    enum reason unmatched = REASON_NO_RULE;

    if (rule->guard == GUARD_METADATA)
        unmatched = REASON_METADATA;
    else if (rule->guard == GUARD_PRIVATE || host)
        unmatched = REASON_PRIVATE;

    judgement->firm = rule->guard == GUARD_METADATA;
    if (!port)
        judgement->reason = judge_learned(sandbox, to, standing, unmatched);
    else
        judgement->reason = port->action == ACTION_ALLOW ? REASON_RULE : REASON_DENY_RULE;
}
