#include "policy/name_rules.h"

#include <sys/param.h>
#include <uthash.h>

#include "base/alloc.h"
#include "name_hash.h"
#include "policy/decide.h"

struct restriction {
    uint64_t hash;
    const struct rule *rule;
};

struct restrictions {
    struct restriction *all;
    size_t count;
};

struct numbered_map {
    uint32_t number;
    UT_hash_handle hh;
};

static bool restricts_names(const struct policy *policy)
{
    if (policy->keyed.count)
        return true;
    while (policy && !policy->name_restrictions.count && !policy->needs.inspects)
        policy = policy->ceiling;
    return policy;
}

/* The labels after the last one that has a wildcard, or NULL if none has. */
static const char *literal_parent(const char *name)
{
    const char *parent = NULL;

    for (const char *wildcard; (wildcard = strpbrk(name, "*?")); name = parent) {
        parent = strchrnul(wildcard, '.');
        parent += *parent == '.';
    }
    return parent;
}

static uint64_t hash_of(const char *name)
{
    uint64_t hash = NAME_HASH_START;

    for (size_t i = strlen(name); i-- > 0;)
        hash = name_hash_add(hash, (uint8_t)name[i]);
    return hash;
}

/* The kernel matches no pattern. Every name that one might match must have been looked up. */
static void add_rule(struct restrictions *list, const struct rule *rule)
{
    const char *parent = literal_parent(rule->name);
    const uint64_t hash = hash_of(parent ?: rule->name);

    if (parent || rule->scope & SCOPE_BELOW)
        APPEND(list->all, list->count, (struct restriction){name_hash_below(hash), rule});
    if (!parent && rule->scope & SCOPE_SELF)
        APPEND(list->all, list->count, (struct restriction){hash, rule});
}

static int compare_hashes(const void *left, const void *right)
{
    const struct restriction *a = left, *b = right;

    return (a->hash > b->hash) - (a->hash < b->hash);
}

static void append_tcp_ports(struct portmap *map, const struct rule *rule)
{
    static const uint16_t inspected[] = {HTTP_PORT, HTTPS_PORT, HTTPS_ALT_PORT};
    const enum action action =
        rule->action == ACTION_DENY && !literal_parent(rule->name) ? ACTION_DENY : ACTION_ASK;

    for (size_t i = 0; rule->action == ACTION_NONE && i < ARRAY_SIZE(inspected); i++)
        portmap_append(map, TCP_FIRST + inspected[i], TCP_FIRST + inspected[i], action);
    for (size_t i = 0; i < rule->ports.count; i++) {
        const struct port_span *span = &rule->ports.spans[i];

        if (span->first <= TCP_LAST && span->last >= TCP_FIRST)
            portmap_append(map, MAX(span->first, TCP_FIRST), MIN(span->last, TCP_LAST), action);
    }
}

/* Takes the map. Returns its place in the table. */
static uint32_t number_map(struct policy_table *table, struct numbered_map **known,
                           struct portmap *map)
{
    const size_t size = map->count * sizeof(*map->spans);
    struct numbered_map *found;

    HASH_FIND(hh, *known, map->spans, size, found);
    if (!found) {
        found = xcalloc(1, sizeof(*found));
        found->number = (uint32_t)table->portmap_count;
        HASH_ADD_KEYPTR(hh, *known, map->spans, size, found);
        APPEND(table->portmaps, table->portmap_count, TAKE(*map, (struct portmap){0}));
    }
    return found->number;
}

static void add_entries(const struct restrictions *list, struct policy_table *table)
{
    struct numbered_map *known = NULL;

    for (size_t i = 0; i < list->count;) {
        CLEANUP(portmap_clear) struct portmap map = {0};
        const uint64_t hash = list->all[i].hash;

        while (i < list->count && list->all[i].hash == hash)
            append_tcp_ports(&map, list->all[i++].rule);
        portmap_join(&map);
        if (!map.count)
            continue;

        const struct policy_name_rule entry = {hash, number_map(table, &known, &map)};

        APPEND(table->name_rules, table->name_rule_count, entry);
    }

    struct numbered_map *first = known;

    HASH_CLEAR(hh, known);
    while (first)
        free(TAKE(first, first->hh.next));
}

static void compile(const struct policy *policy, enum name_rules_place place,
                    struct policy_table *table)
{
    struct restrictions list = {0};

    for (const struct policy *part = policy; part; part = part->ceiling) {
        for (size_t i = 0; i < part->name_restrictions.count; i++)
            add_rule(&list, &part->rules[part->name_restrictions.rules[i]]);
        /* Only its lookup turns an inspected name's address to the relay. */
        for (size_t i = 0; i < part->sites.implied_count; i++)
            add_rule(&list, &part->sites.implied[i]);
    }
    for (size_t i = 0; i < policy->keyed.count; i++)
        if (*policy->rules[policy->keyed.rules[i]].name)
            add_rule(&list, &policy->rules[policy->keyed.rules[i]]);
    if (!list.count)
        return;
    qsort(list.all, list.count, sizeof(*list.all), compare_hashes);
    add_entries(&list, table);
    table->name_rules_place = place;
    free(list.all);
}

void name_rules_compile(const struct policy *policy, struct policy_table *table)
{
    if (policy->opens_addresses)
        compile(policy, NAME_RULES_IN_TABLE, table);
}

void name_rules_compile_grants(const struct policy *granted, struct policy_table *overlay)
{
    if (granted->opens_addresses && restricts_names(granted))
        overlay->name_rules_place = NAME_RULES_IN_TABLE;
    else if (granted->grants && granted->grants->opens_addresses)
        compile(granted, NAME_RULES_IN_OVERLAY, overlay);
}

struct portmap policy_answer_ports(const struct policy *policy, const struct policy_target *target)
{
    CLEANUP(portmap_clear) struct portmap named = policy_ports(policy, target);
    CLEANUP(portmap_clear) struct portmap nameless = {0};
    struct policy_target address = *target;

    address.name = NULL;
    if (policy->opens_addresses || (policy->grants && policy->grants->opens_addresses))
        nameless = policy_ports(policy, &address);
    return portmap_mark_withheld(&named, &nameless);
}

struct portmap policy_alias_ports(const struct policy *policy, const struct policy_target *target,
                                  const char *origin)
{
    struct policy_target as_origin = *target;

    as_origin.name = origin;
    as_origin.in_hosts = false;

    const struct prefix prefix = {*target->address, ADDRESS_BITS};
    struct ports_question question = {.name = target->name,
                                      .prefix = &prefix,
                                      .is_host = target->is_host,
                                      .in_hosts = target->in_hosts,
                                      .keeps_asked = true};
    struct portmap ports = policy_ports(policy, &as_origin);

    /* One by one, since a ceiling may restrict a name that the policy has no rule for. */
    for (const struct policy *part = policy; part; part = part->ceiling) {
        CLEANUP(portmap_clear) struct portmap lent = ports;
        CLEANUP(portmap_clear) struct portmap own = decide_ports(part, &question);

        ports = portmap_less_restricted(&lent, &own);
    }
    return ports;
}
