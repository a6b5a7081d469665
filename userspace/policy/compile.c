/* Asks for a decision at each prefix where the answer can change. */
#include <uthash.h>

#include "base/alloc.h"
#include "policy/guard.h"
#include "policy/inbound.h"

struct known_map {
    uint32_t index;
    UT_hash_handle hh; /* keyed by the map's spans */
};

struct compiler {
    const struct policy *policy;
    struct policy_table *table;
    struct known_map *known;
};

/* Takes `map`, and returns the index of the table's one copy of it. */
static uint32_t intern(struct compiler *compiler, struct portmap map)
{
    const void *key = map.count ? (const void *)map.spans : "";
    const size_t size = map.count * sizeof(*map.spans);
    struct known_map *known;

    HASH_FIND(hh, compiler->known, key, size, known);
    if (known) {
        portmap_clear(&map);
        return known->index;
    }
    known = xcalloc(1, sizeof(*known));
    known->index = (uint32_t)compiler->table->portmap_count;
    HASH_ADD_KEYPTR(hh, compiler->known, key, size, known);
    APPEND(compiler->table->portmaps, compiler->table->portmap_count, map);
    return known->index;
}

static void forget_maps(struct compiler *compiler)
{
    struct known_map *known = compiler->known;

    HASH_CLEAR(hh, compiler->known);
    while (known) {
        struct known_map *next = known->hh.next;

        free(known);
        known = next;
    }
}

static void add_prefix(struct compiler *compiler, const struct prefix *prefix)
{
    const struct policy_prefix entry = {
        .address = prefix->address,
        .bits = prefix->bits,
        .guard = (uint8_t)guard_find(prefix, false).guard,
        .ports = intern(compiler, policy_prefix_ports(compiler->policy, prefix, false)),
        .host_ports = intern(compiler, policy_prefix_ports(compiler->policy, prefix, true)),
    };

    APPEND(compiler->table->prefixes, compiler->table->prefix_count, entry);
}

static void add_all(struct prefix_set *into, const struct prefix_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        prefix_set_add(into, &set->nodes[i].prefix, 0);
}

void policy_compile(const struct policy *policy, struct policy_table *table)
{
    struct compiler compiler = {.policy = policy, .table = table};
    CLEANUP(prefix_set_clear) struct prefix_set edges = {0};

    /* 0.0.0.0/0 keeps the rules for ::/0 away from IPv4. */
    prefix_set_add(&edges, &(struct prefix){address_from_v4(0), ADDRESS_V4_OFFSET_BITS}, 0);
    prefix_set_add(&edges, &(struct prefix){0}, 0);
    add_all(&edges, guard_ranges());
    for (const struct policy *part = policy; part; part = part->ceiling)
        add_all(&edges, &part->prefixes);
    prefix_set_seal(&edges);

    *table = (struct policy_table){0};
    for (size_t i = 0; i < edges.count; i++)
        if (i == 0 || prefix_compare(&edges.nodes[i - 1].prefix, &edges.nodes[i].prefix) != 0)
            add_prefix(&compiler, &edges.nodes[i].prefix);
    forget_maps(&compiler);
    inbound_compile(policy, table);
    for (const struct policy *part = policy; part; part = part->ceiling)
        for (size_t i = 0; i < part->rule_count; i++)
            if (part->rules[i].kind == RULE_NAME &&
                (part->rules[i].zone || part->rules[i].flags & RULE_FLAG_UPLOAD))
                table->names_add_terms = true;
}

void policy_table_clear(struct policy_table *table)
{
    for (size_t i = 0; i < table->portmap_count; i++)
        portmap_clear(&table->portmaps[i]);
    free(table->portmaps);
    free(table->prefixes);
    free(table->inbound);
    *table = (struct policy_table){0};
}
