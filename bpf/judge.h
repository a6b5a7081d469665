/* The verdict function. Every layer asks it, and nothing else reads the rules. */
#pragma once

#include "sandbox.h"

struct judgement {
    __u8 reason;           /* REASON_OK when allowed */
    bool firm;             /* denied in audit mode too */
    bool needs_name;       /* the name on the wire may change the verdict, now or after a change */
    __u8 uncached : 1;     /* the verdict may change with no reload, so it must not be cached */
    __u8 only_form : 2;    /* an enum form: the one in which the name must come, if there is one */
    __u8 name_rules : 2;   /* an enum name_rules_place, when an address rule allows it */
    __u8 inspected : 1;    /* some name of the address is, on this port */
    __u8 only_by_host : 1; /* plain HTTP passes, but only by the `Host` of each request */
    __u32 capped;          /* the port class whose upload caps apply, or 0 */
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
learned_lookup(__u32 generation, const struct destination *to, __u32 name)
{
    const struct learned_key key = {
        .bits = KEY_BITS(struct learned_key),
        .generation = generation,
        .address = to->address,
        .name = name,
    };

    return bpf_map_lookup_elem(&learned, &key);
}

static __always_inline bool is_inspected_name(__u32 generation, __u32 name,
                                              const struct destination *to)
{
    const struct learned_value *pair = name ? learned_lookup(generation, to, name) : NULL;
    const struct port_value *port = pair ? port_lookup(pair->ports, to) : NULL;

    return port && port->inspected;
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

static __always_inline enum reason reason_for_name(const struct port_value *port,
                                                   const struct conn_state *conn)
{
    if (port && port->action == ACTION_DENY)
        return REASON_DENY_RULE;
    return conn->name && !is_open_to_names(port) ? REASON_WRONG_NAME : REASON_NO_NAME;
}

/* For a port that is open only to a connection that names its server. */
static __always_inline void judge_wire_name(const struct sandbox *sandbox,
                                            const struct destination *to, __u32 any_class,
                                            const struct port_value *any,
                                            const struct conn_state *conn,
                                            struct judgement *judgement)
{
    const struct learned_value *entry =
        conn->name ? learned_lookup(sandbox->active.generation, to, conn->name) : NULL;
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
        judgement->reason = reason_for_name(port, conn);
    judgement->needs_name = true;
    judgement->only_by_host = any->conditions.until_ns[FORM_HTTP] != 0;
    if (!any->conditions.until_ns[FORM_HTTP])
        judgement->only_form = FORM_TLS;
    else if (!any->conditions.until_ns[FORM_TLS])
        judgement->only_form = FORM_HTTP;
}

/*
 * Whether to read a name that no rule demands. If the grant or the rule that admits the connection
 * ends, it then stays open under a name rule.
 */
static __always_inline bool may_need_name_later(const struct sandbox *sandbox,
                                                const struct destination *to,
                                                const struct conn_state *conn)
{
    return conn->checking && (port_shows_name(to->port) || sandbox->slot->has_grants);
}

/* Whether a lookup's answer alone lets a connection through, and if not, why. */
static __always_inline enum reason judge_answer(const struct sandbox *sandbox,
                                                struct learned_value *entry,
                                                const struct conn_state *conn)
{
    const __u64 now = bpf_ktime_get_boot_ns();

    if (conn->raw)
        return REASON_RAW_SOCKET;
    if (!conn->admitted && now > entry->expires_ns &&
        now > entry->used_ns + sandbox->slot->address_floor_ns)
        return REASON_EXPIRED_ADDRESS;
    entry->used_ns = now;
    return REASON_OK;
}

/*
 * `by_address` is the port class by which an address rule opens the port, or 0. Where a lookup has
 * returned the address, its entry stands in for that: it has the conditions of both kinds of rule,
 * and may take the port away. Leaves the judgement alone when neither has anything to say.
 */
static __always_inline void judge_port(const struct sandbox *sandbox, const struct destination *to,
                                       __u32 by_address, const struct conn_state *conn,
                                       struct judgement *judgement)
{
    struct learned_value *entry = learned_lookup(sandbox->active.generation, to, ANY_NAME);
    __u32 port_class = entry ? entry->ports : 0;
    const struct port_value *port = port_lookup(port_class, to);

    judgement->needs_name = port && may_need_name_later(sandbox, to, conn);
    judgement->inspected = port && port->inspected;
    if (!port) {
        port_class = by_address;
        port = port_lookup(by_address, to);
    }
    if (!port || !is_open_to_names(port)) {
        if (by_address)
            judgement->reason =
                port && port->action == ACTION_DENY ? REASON_DENY_RULE : REASON_NO_RULE;
        return;
    }
    if (entry && !by_address) {
        judgement->reason = judge_answer(sandbox, entry, conn);
        if (judgement->reason != REASON_OK)
            return;
    }

    /* It began before its name was inspected, or before that name's lookup. */
    if (port->inspected && !conn->judged &&
        is_inspected_name(sandbox->active.generation, conn->name, to)) {
        judgement->reason = REASON_NOT_RELAYED;
        return;
    }
    if (is_open(port, FORM_ANY))
        judge_conditions(sandbox, port_class, &port->conditions,
                         port->conditions.until_ns[FORM_ANY], conn, judgement);
    else
        judge_wire_name(sandbox, to, port_class, port, conn, judgement);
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

    const bool by_address = is_open(port, FORM_ANY);

    if (by_address)
        judgement->name_rules = rule->name_rules;
    judge_port(sandbox, to, by_address ? port_class : 0, conn, judgement);
    if (judgement->reason != REASON_OK)
        judgement->needs_name = false;
    else if (judgement->name_rules && conn->checking)
        judgement->needs_name = true;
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
    if (!conn->name)
        conn->form = judgement->only_form;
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
