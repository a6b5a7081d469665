#include "datapath/map_gc.h"

#include <stddef.h>

#include "base/clock.h"
#include "base/ids.h"
#include "base/task.h"
#include "base/timer.h"
#include "datapath/slot.h"

_Static_assert(offsetof(struct flow_key, sandbox) == 0 && offsetof(struct local_key, scope) == 0 &&
                   offsetof(struct meter_key, sandbox) == 0,
               "a key starts with its owner's id");

static size_t keep_dead(const struct map_entries *entries, const struct ids *living)
{
    char *keys = entries->keys;
    size_t dead = 0;

    for (size_t i = 0; i < entries->count; i++) {
        const char *key = keys + i * entries->key_size;
        uint32_t owner;

        /* A resolver's port has no owner's id, and its guest removes it. */
        memcpy(&owner, key, sizeof(owner));
        if (owner != HOST_SCOPE && !(owner & RESOLVER_SCOPE) && !ids_contain(living, owner))
            memmove(keys + dead++ * entries->key_size, key, entries->key_size);
    }
    return dead;
}

static void sweep(struct tables *tables, enum kernel_map map)
{
    CLEANUP(map_entries_clear) struct map_entries entries = {0};
    CLEANUP(ids_clear) struct ids living = {0};
    const int result = OFF_LOOP(kernel_read_map(&tables->kernel, map, &entries));

    if (result < 0)
        log_message("cannot read a map to tidy it: %s", strerror(-result));
    /* Afterwards, so that a sandbox that began meanwhile counts. */
    for (uint32_t i = 0; i < MAX_SANDBOXES; i++)
        if (slot_is_taken(i))
            ids_add(&living, tables->kernel.slots[i].id);

    const size_t dead = OFF_LOOP(ids_sort(&living), keep_dead(&entries, &living));
    garbage_add(tables->garbage, map, TAKE_PTR(entries.keys), entries.key_size, dead);
}

static void sweep_all(void *tables)
{
    static const enum kernel_map maps[] = {MAP_FLOWS, MAP_EXCESS_FLOWS, MAP_SEEN, MAP_METERS,
                                           MAP_LOCALS};

    for (size_t i = 0; i < ARRAY_SIZE(maps); i++)
        sweep(tables, maps[i]);
}

void map_gc_schedule(struct tables *tables)
{
    static struct timer timer = {.run = sweep_all, .in_task = true};

    timer.context = tables;
    timer_start(&timer, NS_PER_SECOND);
}
