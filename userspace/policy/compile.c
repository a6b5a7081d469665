/* Asks for a decision at each prefix where the answer can change. */
#include <uthash.h>

#include "base/alloc.h"
#include "policy/grant.h"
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

static struct prefix all_of_v4(void)
{
    return (struct prefix){address_from_v4(0), ADDRESS_V4_OFFSET_BITS};
}

/* Makes the entries for every address in `ranges`, which is sealed. */
static int compile_ranges(const struct policy *policy, const struct prefix_set *ranges,
                          struct policy_table *table, struct error *error)
{
    struct compiler compiler = {.policy = policy, .table = table};
    CLEANUP(prefix_set_clear) struct prefix_set edges = {0};

    (void)error;
    for (size_t i = 0; i < ranges->count; i++) {
        const struct prefix_node *range = &ranges->nodes[i];

        if (range->parent)
            continue;
        prefix_set_add(&edges, &range->prefix, 0);
        prefix_set_add_within(&edges, guard_ranges(), &range->prefix);
        for (const struct policy *part = policy; part; part = policy_next_part(policy, part))
            prefix_set_add_within(&edges, &part->prefixes, &range->prefix);
    }
    prefix_set_seal(&edges);

    *table = (struct policy_table){0};
    for (size_t i = 0; i < edges.count; i++)
        if (i == 0 || prefix_compare(&edges.nodes[i - 1].prefix, &edges.nodes[i].prefix) != 0)
            add_prefix(&compiler, &edges.nodes[i].prefix);
    forget_maps(&compiler);
    for (const struct policy *part = policy; part; part = policy_next_part(policy, part))
        table->names_add_terms = table->names_add_terms || part->names_add_terms;
    return 0;
}

/* 0.0.0.0/0 keeps the rules for ::/0 away from IPv4. */
static void add_everything(struct prefix_set *ranges)
{
    const struct prefix v4 = all_of_v4();

    prefix_set_add(ranges, &v4, 0);
    prefix_set_add(ranges, &(struct prefix){0}, 0);
}

int policy_compile(const struct policy *policy, struct policy_table *table, struct error *error)
{
    CLEANUP(prefix_set_clear) struct prefix_set ranges = {0};

    add_everything(&ranges);
    prefix_set_seal(&ranges);

    const int result = compile_ranges(policy, &ranges, table, error);

    if (result == 0)
        inbound_compile(policy, table);
    return result;
}

/* The kernel holds IPv4 inside IPv6, so a prefix such as ::/0 goes in as the pieces around it. */
static void add_granted(struct prefix_set *ranges, const struct prefix *prefix)
{
    const struct prefix v4 = all_of_v4(), around = prefix_around(&v4.address, prefix->bits);

    if (prefix->bits >= v4.bits || prefix_compare(prefix, &around) != 0) {
        prefix_set_add(ranges, prefix, 0);
        return;
    }
    for (unsigned bit = prefix->bits; bit < v4.bits; bit++) {
        struct prefix piece = prefix_around(&v4.address, bit + 1);

        piece.address.bytes[bit / 8] ^= 0x80 >> bit % 8;
        prefix_set_add(ranges, &piece, 0);
    }
}

int policy_compile_grants(const struct policy *granted, struct policy_table *table,
                          struct error *error)
{
    CLEANUP(prefix_set_clear) struct prefix_set ranges = {0};

    for (size_t i = 0; granted->grants && i < granted->grants->rule_count; i++) {
        const struct rule *rule = &granted->grants->rules[i];

        if (rule->kind == RULE_PREFIX)
            add_granted(&ranges, &rule->prefix);
        else if (rule->kind != RULE_NAME)
            add_everything(&ranges);
    }
    prefix_set_seal(&ranges);
    return compile_ranges(granted, &ranges, table, error);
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
