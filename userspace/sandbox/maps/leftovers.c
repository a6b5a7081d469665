#include "sandbox/maps/leftovers.h"

#include <bpf/bpf.h>

#include "base/alloc.h"
#include "sandbox/maps/addresses.h"

struct leftovers {
    struct tables *tables;
    struct rule_key *rules;
    struct port_key *ports;
    struct learned_key *learned;  /* sorted by generation */
    struct admitted_name **names; /* sorted by id, and held so that the ids stay */
    size_t rule_count, port_count, learned_count, name_count;
};

static int compare_numbers(uint32_t a, uint32_t b)
{
    return (a > b) - (a < b);
}

static int compare_generations(const void *a, const void *b)
{
    return compare_numbers(((const struct learned_key *)a)->generation,
                           ((const struct learned_key *)b)->generation);
}

static int compare_names(const void *a, const void *b)
{
    return compare_numbers((*(const struct admitted_name *const *)a)->id,
                           (*(const struct admitted_name *const *)b)->id);
}

struct leftovers *leftovers_read(struct sandboxes *all)
{
    const struct kernel *kernel = &all->kernel;
    struct leftovers *old = xcalloc(1, sizeof(*old));
    size_t count;
    AUTO_FREE struct name_key *names = kernel_keys(kernel, MAP_NAMES, sizeof(*names), &count);

    old->tables = &all->tables;
    old->rules = kernel_keys(kernel, MAP_RULES, sizeof(*old->rules), &old->rule_count);
    old->ports = kernel_keys(kernel, MAP_PORTS, sizeof(*old->ports), &old->port_count);
    old->learned = kernel_keys(kernel, MAP_LEARNED, sizeof(*old->learned), &old->learned_count);
    qsort(old->learned, old->learned_count, sizeof(*old->learned), compare_generations);

    old->names = xcalloc(count, sizeof(struct admitted_name *));
    for (size_t i = 0; i < count; i++)
        if (admitted_name_acquire(old->tables, names[i].name, &old->names[old->name_count]) == 0)
            old->name_count++;
    qsort(old->names, old->name_count, sizeof(struct admitted_name *), compare_names);
    return old;
}

static int carry_one(const struct leftovers *old, struct learned_key key, struct generation *next)
{
    const struct admitted_name sought = {.id = key.name}, *pointer = &sought;
    struct admitted_name *const *name = bsearch(&pointer, old->names, old->name_count,
                                                sizeof(struct admitted_name *), compare_names);
    struct learned_value any;

    key.name = ANY_NAME;
    if (!name || bpf_map_lookup_elem(old->tables->kernel->maps[MAP_LEARNED], &key, &any) < 0)
        return 0;
    return addresses_admit(next->sandbox, next->ruleset->policy, &next->learned, (*name)->text,
                           &key.address, (struct learned_times){any.expires_ns, any.used_ns});
}

int leftovers_carry(const struct leftovers *old, struct generation *next)
{
    const struct learned_key live = {.generation = next->sandbox->slot->view.generation};
    const struct learned_key *end = old->learned + old->learned_count;
    const struct learned_key *key =
        bsearch(&live, old->learned, old->learned_count, sizeof(live), compare_generations);
    int result = 0;

    while (key && key > old->learned && key[-1].generation == live.generation)
        key--;
    for (; key && key < end && key->generation == live.generation && result == 0; key++)
        result = carry_one(old, *key, next);
    return result;
}

void leftovers_retire(struct leftovers *old)
{
    tables_retire(old->tables, MAP_RULES, old->rules, sizeof(*old->rules), old->rule_count);
    tables_retire(old->tables, MAP_PORTS, old->ports, sizeof(*old->ports), old->port_count);
    tables_retire(old->tables, MAP_LEARNED, old->learned, sizeof(*old->learned),
                  old->learned_count);
    for (size_t i = 0; i < old->name_count; i++)
        admitted_name_release(old->tables, old->names[i]);

    /* Now, or a daemon that keeps dying young would add a copy of every table each time. */
    garbage_collect(old->tables->garbage);
    free(old->names);
    free(old);
}
