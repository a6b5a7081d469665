/* The verdict function. Every layer asks it, and nothing else reads the rules. */
#pragma once

#include "sandbox.h"

struct judgement {
    __u8 reason;     /* REASON_OK when allowed */
    bool firm;       /* denied in audit mode too */
    bool needs_name; /* allowed until the name on the wire says more */
    bool uncached;   /* the verdict may change with no reload, so it must not be cached */
    __u32 capped;    /* the port class whose upload caps apply, or 0 */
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
        .generation = sandbox->active.generation,
        .address = to->address,
        .name = name,
    };

    return bpf_map_lookup_elem(&learned, &key);
}

static __always_inline bool is_open(const struct port_value *port, enum form form)
{
    if (!port || port->action != ACTION_ALLOW)
        return false;

    const __u64 until_ns = port->conditions.until_ns[form];
    return until_ns == FOREVER || (until_ns && bpf_ktime_get_boot_ns() < until_ns);
}

static __always_inline bool is_open_to_names(const struct port_value *port)
{
    return is_open(port, FORM_TLS) || is_open(port, FORM_HTTP);
}

/* Compare-and-swap, so that only one of two connections that race for different zones wins. */
static __always_inline bool zone_enter(const struct sandbox *sandbox, __u64 zone, bool dry_run)
{
    __u64 current = *(volatile __u64 *)&sandbox->slot->zone;

    if (!zone || zone == ZONE_CONFLICT)
        return !zone;
    if (!current && !dry_run)
        current = __sync_val_compare_and_swap(&sandbox->slot->zone, 0, zone);
    return !current || current == zone;
}

/* For a port that `port_class` allows until `until_ns`: checks its zone, and notes its caps. */
static __always_inline void judge_conditions(const struct sandbox *sandbox, __u32 port_class,
                                             const struct conditions *conditions, __u64 until_ns,
                                             const struct conn_state *conn,
                                             struct judgement *judgement)
{
    judgement->capped = conditions->caps[0].meter ? port_class : 0;
    judgement->uncached =
        conditions->caps[0].meter || until_ns != FOREVER || (conditions->zone && conn->dry_run);
    judgement->reason =
        zone_enter(sandbox, conditions->zone, conn->dry_run) ? REASON_OK : REASON_ZONE;
}

/* For a port that is open only to a connection that names its server. */
static __always_inline void judge_wire_name(const struct sandbox *sandbox,
                                            const struct destination *to, __u32 any_class,
                                            const struct port_value *any,
                                            const struct conn_state *conn,
                                            struct judgement *judgement)
{
    const struct learned_value *entry = conn->name ? learned_lookup(sandbox, to, conn->name) : NULL;
    const __u32 port_class = entry ? entry->ports : 0;
    const struct port_value *port = port_lookup(port_class, to);
    const bool is_tls = conn->form == FORM_TLS;

    if (!conn->name && conn->checking)
        judge_conditions(sandbox, any_class, &any->conditions,
                         any->conditions.until_ns[FORM_TLS] | any->conditions.until_ns[FORM_HTTP],
                         conn, judgement);
    else if (port && (is_tls ? is_open(port, FORM_TLS) : is_open(port, FORM_HTTP)))
        judge_conditions(sandbox, port_class, &port->conditions,
                         is_tls ? port->conditions.until_ns[FORM_TLS]
                                : port->conditions.until_ns[FORM_HTTP],
                         conn, judgement);
    else
        judgement->reason =
            conn->name && !is_open_to_names(port) ? REASON_WRONG_NAME : REASON_NO_NAME;
    judgement->needs_name = judgement->reason == REASON_OK;
}

/* What the sandbox's lookups opened. Leaves the judgement alone when they have nothing to say. */
static __always_inline void judge_learned(const struct sandbox *sandbox,
                                          const struct destination *to,
                                          const struct conn_state *conn,
                                          struct judgement *judgement)
{
    struct learned_value *entry = learned_lookup(sandbox, to, ANY_NAME);
    const __u32 port_class = entry ? entry->ports : 0;
    const struct port_value *port = port_lookup(port_class, to);

    if (!entry || !port || !is_open_to_names(port))
        return;

    const __u64 now = bpf_ktime_get_boot_ns();

    if (conn->raw) {
        judgement->reason = REASON_RAW_SOCKET;
    } else if (!conn->admitted && now > entry->expires_ns &&
               now > entry->used_ns + sandbox->slot->address_floor_ns) {
        judgement->reason = REASON_EXPIRED_ADDRESS;
    } else {
        entry->used_ns = now;
        if (is_open(port, FORM_ANY))
            judge_conditions(sandbox, port_class, &port->conditions,
                             port->conditions.until_ns[FORM_ANY], conn, judgement);
        else
            judge_wire_name(sandbox, to, port_class, port, conn, judgement);
    }
}

/* A halted sandbox's generation is no id, and could equal the number of an inbound table. */
static __always_inline const struct rule_value *
rule_lookup(const struct sandbox *sandbox, const struct address *address, bool has_grants)
{
    struct rule_key key = {.bits = KEY_BITS(struct rule_key), .address = *address};

    if (has_grants && sandbox->active.generation < HALTED) {
        key.table = sandbox->active.generation;

        const struct rule_value *granted = bpf_map_lookup_elem(&rules, &key);
        if (granted)
            return granted;
    }
    key.table = sandbox->active.table;
    return bpf_map_lookup_elem(&rules, &key);
}

static __always_inline void judge_rules(const struct sandbox *sandbox, const struct destination *to,
                                        const struct conn_state *conn, struct judgement *judgement)
{
    const bool has_grants = *(volatile __u8 *)&sandbox->slot->has_grants;
    const struct rule_value *rule = rule_lookup(sandbox, &to->address, has_grants);

    if (!rule) {
        judgement->reason = halt_or(sandbox, REASON_NO_RESOURCES);
        return;
    }

    const bool listed = is_host(sandbox, &to->address);
    const bool host = listed || conn->to_host;
    if (host && scope_has(RESOLVER_SCOPE | to->port, &to->address)) {
        *judgement = (struct judgement){.reason = REASON_FOREIGN_LISTENER, .firm = true};
        return;
    }

    judgement->firm = rule->address_class == ADDRESS_METADATA;
    if (rule->address_class == ADDRESS_METADATA)
        judgement->reason = REASON_METADATA;
    else
        judgement->reason =
            rule->address_class == ADDRESS_PRIVATE || host ? REASON_PRIVATE : REASON_NO_RULE;

    const __u32 port_class = host ? rule->host_ports : rule->ports;
    const struct port_value *port = port_lookup(port_class, to);

    /*
     * `@host` alone does not open an address that is the host's only by its route: a transparent
     * proxy has such a route for the whole internet.
     */
    if (host && !listed && is_open(port, FORM_ANY) &&
        !is_open(port_lookup(rule->ports, to), FORM_ANY))
        port = NULL;

    if (port && port->action == ACTION_DENY) {
        judgement->reason = REASON_DENY_RULE;
        return;
    }
    if (port && is_open(port, FORM_ANY)) {
        /* Where an address rule and a name rule overlap, the name's entry has the conditions of
         * both. */
        const struct learned_value *entry =
            rule->names_add_conditions || has_grants ? learned_lookup(sandbox, to, ANY_NAME) : NULL;
        const __u32 named_class = entry ? entry->ports : 0;
        const struct port_value *named = port_lookup(named_class, to);

        judge_conditions(sandbox, named ? named_class : port_class,
                         named ? &named->conditions : &port->conditions,
                         port->conditions.until_ns[FORM_ANY], conn, judgement);
        return;
    }
    judge_learned(sandbox, to, conn, judgement);
}

/* Leaves the judgement alone, and returns false, when the sandbox is gone. */
VERIFIED_ONCE bool judge_by_ref(const struct sandbox_ref *ref, __u64 view,
                                const struct destination *to, const struct conn_state *conn,
                                struct judgement *judgement)
{
    struct sandbox sandbox;

    if (!ref || !to || !conn || !judgement || !sandbox_from_ref(*ref, &sandbox))
        return false;
    sandbox.active.word = view;
    judge_rules(&sandbox, to, conn, judgement);
    return true;
}

static __always_inline void judge(const struct sandbox *sandbox, const struct destination *to,
                                  const struct conn_state *conn, struct judgement *judgement)
{
    *judgement = (struct judgement){.reason = REASON_NO_RESOURCES, .firm = true};
    judge_by_ref(&sandbox->ref, sandbox->active.word, to, conn, judgement);
}

/* What a connection must remember of a judgement that let it pass. */
static __always_inline void remember_conditions(struct conn_state *conn,
                                                const struct judgement *judgement)
{
    conn->uncached = judgement->uncached;
    if (!judgement->capped)
        conn->metered = false;
}

static __always_inline const struct rule_value *table_lookup(__u32 table,
                                                             const struct address *address)
{
    const struct rule_key key = {
        .bits = KEY_BITS(struct rule_key),
        .table = table,
        .address = *address,
    };

    return bpf_map_lookup_elem(&rules, &key);
}

static __always_inline bool table_admits(__u32 table, const struct address *address)
{
    const struct rule_value *rule = table_lookup(table, address);

    return rule && rule->admits;
}

/*
 * Whether a connection that came in from this address may be answered. `on_host` says that its
 * packets go over loopback. The address cannot say so, because a remote peer can forge it.
 */
static __always_inline bool judge_inbound(const struct sandbox *sandbox, const struct address *peer,
                                          bool on_host)
{
    const struct rule_value *rule = table_lookup(sandbox->active.table | INBOUND_TABLE, peer);

    if (!rule)
        return false;
    if (!sandbox->slot->inbound_closed)
        return rule->admits;
    return on_host ? rule->admits_host : rule->admits_listed;
}
