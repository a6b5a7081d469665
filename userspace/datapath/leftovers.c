#include "datapath/leftovers.h"

#include <bpf/bpf.h>
#include <stddef.h>

#include "base/alloc.h"
#include "base/task.h"

_Static_assert(offsetof(struct rule_key, table) == sizeof(uint32_t) &&
                   offsetof(struct name_rule_key, table) == sizeof(uint32_t) &&
                   offsetof(struct port_key, port_class) == sizeof(uint32_t),
               "a key's second word is the id of what it belongs to");

struct leftovers {
    struct tables *tables;
    struct learned_key *learned;  /* sorted by generation */
    struct admitted_name **names; /* sorted by id, and held so that the ids stay */
    size_t learned_count, name_count;
    uint32_t generations[MAX_SANDBOXES];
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

struct leftovers *leftovers_read(struct tables *tables)
{
    const struct kernel *kernel = &tables->kernel;
    struct leftovers *old = xcalloc(1, sizeof(*old));
    size_t count;
    AUTO_FREE struct name_key *names = kernel_keys(kernel, MAP_NAMES, sizeof(*names), &count);

    old->tables = tables;
    for (size_t i = 0; i < MAX_SANDBOXES; i++)
        old->generations[i] = kernel->slots[i].active.generation;
    old->learned = kernel_keys(kernel, MAP_LEARNED, sizeof(*old->learned), &old->learned_count);
    qsort(old->learned, old->learned_count, sizeof(*old->learned), compare_generations);
    old->names = xcalloc(count, sizeof(struct admitted_name *));
    for (size_t i = 0; i < count; i++)
        if (admitted_name_acquire(tables, names[i].name, &old->names[old->name_count]) == 0)
            old->name_count++;
    qsort(old->names, old->name_count, sizeof(struct admitted_name *), compare_names);
    return old;
}

static const char *text_of(const struct leftovers *old, uint32_t id)
{
    const struct admitted_name sought = {.id = id}, *pointer = &sought;
    struct admitted_name *const *name = bsearch(&pointer, old->names, old->name_count,
                                                sizeof(struct admitted_name *), compare_names);

    return name ? (*name)->text : NULL;
}

static int inherit_one(const struct leftovers *old, const struct learned_key *key,
                       const struct slot *slot, struct generation *next)
{
    const struct learned live = {.tables = old->tables, .generation = key->generation};
    struct learned_names names = {.name = text_of(old, key->name)};
    struct learned_value value;

    task_yield();
    if (!names.name || bpf_map_lookup_elem(old->tables->kernel.maps[MAP_LEARNED], key, &value) < 0)
        return 0;
    names.is_alias = value.is_alias;
    for (size_t i = 0; i < MAX_ORIGINS; i++)
        if ((names.origins[names.origin_count] = text_of(old, value.origins[i])))
            names.origin_count++;
    return generation_learn_names(slot, next, names, &key->address,
                                  learned_times(&live, &key->address));
}

int leftovers_inherit(const struct leftovers *old, const struct slot *slot, struct generation *next,
                      struct error *error)
{
    /* Not the slot's view of now, which a command may have replaced since they were read. */
    const struct learned_key live = {.generation = old->generations[slot->ref.slot]};
    const struct learned_key *end = old->learned + old->learned_count;
    const struct learned_key *key =
        bsearch(&live, old->learned, old->learned_count, sizeof(live), compare_generations);
    int result = 0;

    while (key && key > old->learned && key[-1].generation == live.generation)
        key--;
    for (; key && key < end && key->generation == live.generation && result == 0; key++)
        result = inherit_one(old, key, slot, next);
    return result < 0 ? error_errno(error, result, "cannot write the learned addresses") : 0;
}

/* Ids wrap round. */
static bool is_this_daemons(const struct tables *tables, uint32_t id)
{
    const uint32_t last = tables->kernel.instance->last_id;

    return ((id - tables->epoch) & INT32_MAX) <= ((last - tables->epoch) & INT32_MAX);
}

static void delete_old(struct tables *tables, enum kernel_map map, size_t key_size)
{
    size_t count, old = 0;

    task_leave_loop();
    char *keys = kernel_keys(&tables->kernel, map, key_size, &count);
    for (size_t i = 0; i < count; i++) {
        uint32_t id;

        memcpy(&id, keys + i * key_size + sizeof(uint32_t), sizeof(id));
        if (!is_this_daemons(tables, id))
            memmove(keys + old++ * key_size, keys + i * key_size, key_size);
    }
    task_enter_loop();
    garbage_add(tables->garbage, map, keys, key_size, old);
}

void leftovers_free(struct leftovers *old, bool delete)
{
    if (delete) {
        delete_old(old->tables, MAP_RULES, sizeof(struct rule_key));
        delete_old(old->tables, MAP_NAME_RULES, sizeof(struct name_rule_key));
        delete_old(old->tables, MAP_PORTS, sizeof(struct port_key));
        garbage_add(old->tables->garbage, MAP_LEARNED, TAKE_PTR(old->learned),
                    sizeof(*old->learned), old->learned_count);
        for (size_t i = 0; i < old->name_count; i++, task_yield())
            admitted_name_release(old->tables, old->names[i]);
        /* Now, or a daemon that keeps dying young would add a copy of every table each time. */
        garbage_collect(old->tables->garbage);
    }
    free(old->learned);
    free(old->names);
    free(old);
}
