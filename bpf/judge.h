/* The verdict function. Every layer asks it, and nothing else reads the rules. */
#pragma once

#include "sandbox.h"

struct judgement {
    __u8 reason;     /* REASON_RULE when allowed */
    bool firm;       /* denied in audit mode too */
    bool needs_name; /* allowed until the name on the wire says more */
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

static __always_inline struct learned_value *
learned_lookup(const struct sandbox *sandbox, const struct destination *to, __u32 name)
{
    const struct learned_key key = {
        .bits = KEY_BITS(struct learned_key),
        .generation = sandbox->view.generation,
        .address = to->address,
        .name = name,
    };

    return bpf_map_lookup_elem(&learned, &key);
}

static __always_inline enum reason
judge_claim(const struct sandbox *sandbox, const struct destination *to, const struct claim *claim)
{
    if (!claim->name)
        return claim->checking ? REASON_RULE : REASON_NO_NAME;

    const struct learned_value *entry = learned_lookup(sandbox, to, claim->name);
    const struct port_value *port = entry ? port_lookup(entry->ports, to) : NULL;

    if (!port || port->action != ACTION_ALLOW)
        return REASON_WRONG_NAME;
    return !port->forms || port->forms & claim->form ? REASON_RULE : REASON_NO_NAME;
}

/* What the sandbox's lookups opened. Leaves the judgement alone when they have nothing to say. */
static __always_inline void judge_learned(const struct sandbox *sandbox,
                                          const struct destination *to, const struct claim *claim,
                                          struct judgement *judgement)
{
    struct learned_value *entry = learned_lookup(sandbox, to, ANY_NAME);
    const struct port_value *port = entry ? port_lookup(entry->ports, to) : NULL;

    if (!port || port->action != ACTION_ALLOW)
        return;

    const __u64 now = bpf_ktime_get_boot_ns();

    if (claim->raw) {
        judgement->reason = REASON_RAW_SOCKET;
    } else if (!claim->admitted && now > entry->expires_ns &&
               now > entry->used_ns + sandbox->slot->address_floor_ns) {
        judgement->reason = REASON_EXPIRED_ADDRESS;
    } else {
        entry->used_ns = now;
        judgement->reason = port->forms ? judge_claim(sandbox, to, claim) : REASON_RULE;
        judgement->needs_name = port->forms && judgement->reason == REASON_RULE;
    }
}

static __always_inline void judge_rules(const struct sandbox *sandbox, const struct destination *to,
                                        const struct claim *claim, struct judgement *judgement)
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
    if (host && scope_has(RESOLVER_SCOPE | to->port, &to->address)) {
        *judgement = (struct judgement){.reason = REASON_FOREIGN_LISTENER, .firm = true};
        return;
    }

    const struct port_value *port = port_lookup(host ? rule->host_ports : rule->ports, to);

    *judgement =
        (struct judgement){.reason = REASON_NO_RULE, .firm = rule->guard == GUARD_METADATA};
    if (port) {
        judgement->reason = port->action == ACTION_ALLOW ? REASON_RULE : REASON_DENY_RULE;
        return;
    }
    if (rule->guard == GUARD_METADATA)
        judgement->reason = REASON_METADATA;
    else if (rule->guard == GUARD_PRIVATE || host)
        judgement->reason = REASON_PRIVATE;
    judge_learned(sandbox, to, claim, judgement);
}

/* Leaves the judgement alone, and returns false, when the sandbox is gone. */
VERIFIED_ONCE bool judge_in_view(const struct sandbox_ref *ref, __u64 view,
                                 const struct destination *to, const struct claim *claim,
                                 struct judgement *judgement)
{
    struct sandbox sandbox;

    if (!ref || !to || !claim || !judgement || !sandbox_from_ref(*ref, &sandbox))
        return false;
    sandbox.view.word = view;
    judge_rules(&sandbox, to, claim, judgement);
    return true;
}

static __always_inline void judge(const struct sandbox *sandbox, const struct destination *to,
                                  const struct claim *claim, struct judgement *judgement)
{
    *judgement = (struct judgement){.reason = REASON_NO_RESOURCES, .firm = true};
    judge_in_view(&sandbox->ref, sandbox->view.word, to, claim, judgement);
}

static __always_inline bool table_admits(__u32 table, const struct address *address)
{
    const struct rule_key key = {
        .bits = KEY_BITS(struct rule_key),
        .table = table,
        .address = *address,
    };
    const struct rule_value *rule = bpf_map_lookup_elem(&rules, &key);

    return rule && rule->admits;
}

/* Whether a connection that came in from this address may be answered. */
static __always_inline bool judge_inbound(const struct sandbox *sandbox, const struct address *peer)
{
    return table_admits(sandbox->view.table | INBOUND_TABLE, peer);
}
