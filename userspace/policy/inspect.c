/* Which connections the relay must read. */
#include "policy/group.h"
#include "policy/internal.h"
#include "policy/request.h"
#include "policy/spans.h"

/* The TCP ports that name rules open, by whether a connection must show the name. */
struct name_ports {
    struct portmap checked, opaque;
};

static void name_ports_clear(struct name_ports *ports)
{
    portmap_clear(&ports->checked);
    portmap_clear(&ports->opaque);
}

/* `ask *` leaves a name that has a rule to that rule, and any other to its approval's grant. */
static bool sets_name_check(const struct rule *rule)
{
    return rule->action != ACTION_DENY && !rule_is_fallback(rule);
}

static void sort_ports(const struct rule *rule, void *context)
{
    struct name_ports *ports = context;
    CLEANUP(portmap_clear) struct portmap own = {0};

    if (!sets_name_check(rule))
        return;
    if (!rule->group)
        spans_append(rule, &own);

    const struct portmap *spans = rule->group ? &rule->group->ports : &own;

    for (size_t i = 0; i < spans->count; i++) {
        const struct port_span *span = &spans->spans[i];

        portmap_append(span->conditions.until_ns[FORM_ANY] ? &ports->opaque : &ports->checked,
                       span->first, span->last,
                       span->conditions.until_ns[FORM_ANY] ? ACTION_DENY : ACTION_ALLOW);
    }
}

/* `closed` has only denials. */
static void append_less(struct portmap *into, struct portmap *open, struct portmap *closed)
{
    portmap_join(open);
    portmap_join(closed);

    CLEANUP(portmap_clear) struct portmap rest = portmap_less_restricted(open, closed);

    portmap_append_all(into, &rest);
}

/* Where a ceiling checks the name, the policy's `opaque` does not count, and so the other way. */
static void append_inspected(const struct policy *policy, const char *name, struct portmap *into)
{
    static const uint16_t usual_ports[] = {HTTP_PORT, HTTPS_PORT, HTTPS_ALT_PORT};
    CLEANUP(name_ports_clear) struct name_ports usual = {0};

    for (const struct policy *part = policy; part; part = part->ceiling) {
        CLEANUP(name_ports_clear) struct name_ports own = {0};

        name_index_visit(&part->names, part->grants ? &part->grants->names : NULL, name, sort_ports,
                         &own);
        append_less(into, &own.checked, &own.opaque);
        portmap_append_all(&usual.opaque, &own.opaque);
    }
    for (size_t i = 0; i < ARRAY_SIZE(usual_ports); i++)
        portmap_append(&usual.checked, TCP_FIRST + usual_ports[i], TCP_FIRST + usual_ports[i],
                       ACTION_ALLOW);
    append_less(into, &usual.checked, &usual.opaque);
}

static void note_found(const struct rule *rule, void *is_found)
{
    (void)rule;
    *(bool *)is_found = true;
}

/* A ceiling's `secret` or `sign` only permits one, and inspects nothing. */
static bool is_keyed(const struct policy *policy, const char *name)
{
    bool is_found = false;

    if (name && policy->keyed.count)
        name_index_visit(&policy->secret_hosts, &policy->signed_hosts, name, note_found, &is_found);
    return is_found;
}

struct portmap policy_inspected_ports(const struct policy *policy,
                                      const struct policy_target *target)
{
    struct portmap ports = {0};
    bool has_inspect = is_keyed(policy, target->name);

    for (const struct policy *part = policy; part && target->name;
         part = policy_next_part(policy, part)) {
        sites_append_ports(&part->sites, target->name, false, &ports);
        name_index_visit(&part->inspected, NULL, target->name, note_found, &has_inspect);
    }
    if (has_inspect)
        append_inspected(policy, target->name, &ports);
    portmap_join(&ports);
    return ports;
}

struct port_search {
    const struct policy *part;
    uint16_t port;
    bool has_site, is_open, is_opaque;
};

static void note_site(const struct rule *named, void *context)
{
    struct port_search *search = context;

    search->has_site |= sites_find(&search->part->sites, named, search->port) != NULL;
}

static void note_name_check(const struct rule *rule, void *context)
{
    struct port_search *search = context;
    const uint32_t point = PORT_POINT(IPPROTO_TCP, search->port);
    const struct port_span *span =
        portmap_find(rule->group ? &rule->group->ports : &rule->ports, point);

    if (!span || !sets_name_check(rule))
        return;
    search->is_open = true;
    search->is_opaque |= rule->group ? conditions_admit(&span->conditions, WIRE_NAMELESS)
                                     : spans_admit(rule, point, WIRE_NAMELESS);
}

static bool inspect_covers_port(const struct policy *policy, const char *name, uint16_t port)
{
    bool is_opaque = false;

    for (const struct policy *part = policy; part; part = part->ceiling) {
        struct port_search search = {.port = port};

        name_index_visit(&part->names, part->grants ? &part->grants->names : NULL, name,
                         note_name_check, &search);
        if (search.is_open && !search.is_opaque)
            return true;
        is_opaque |= search.is_opaque;
    }
    return !is_opaque && port_shows_name(port);
}

/* The relay asks this of every request, so it builds no map. */
bool policy_inspects(const struct policy *policy, const struct policy_target *target, uint16_t port)
{
    struct port_search search = {.part = policy, .port = port};
    bool has_inspect = is_keyed(policy, target->name);

    for (; search.part && target->name; search.part = policy_next_part(policy, search.part)) {
        name_index_visit(&search.part->sites.names, NULL, target->name, note_site, &search);
        name_index_visit(&search.part->inspected, NULL, target->name, note_found, &has_inspect);
    }
    return search.has_site || (has_inspect && inspect_covers_port(policy, target->name, port));
}

struct policy_relay_needs policy_relay_needs(const struct policy *policy)
{
    struct policy_relay_needs needs = {.inspects = policy->keyed.count > 0,
                                       .inspects_all = policy->signs_all,
                                       .decrypts = policy->keyed.count > 0};

    for (const struct policy *part = policy; part; part = policy_next_part(policy, part)) {
        needs.checks_http |= part->needs.checks_http;
        needs.inspects |= part->needs.inspects;
        needs.inspects_all |= part->needs.inspects_all;
        needs.decrypts |= part->needs.decrypts;
    }
    return needs;
}
