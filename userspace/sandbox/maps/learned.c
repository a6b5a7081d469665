#include "sandbox/maps/learned.h"

#include <bpf/bpf.h>
#include <sys/param.h>

#include "base/alloc.h"

static int map_of(const struct learned *learned)
{
    return learned->tables->kernel->maps[MAP_LEARNED];
}

static struct learned_key key_of(const struct learned *learned, const struct address *address,
                                 uint32_t name)
{
    return (struct learned_key){KEY_BITS(struct learned_key), learned->generation, *address, name};
}

struct learned_address *learned_find(const struct learned *learned, const struct address *address)
{
    struct learned_address *entry;

    HASH_FIND(hh, learned->addresses, address, sizeof(*address), entry);
    return entry;
}

struct learned_pair *learned_find_pair(const struct learned_address *entry, const char *name)
{
    for (size_t i = 0; entry && i < entry->pair_count; i++)
        if (strcmp(entry->pairs[i].name->text, name) == 0)
            return &entry->pairs[i];
    return NULL;
}

struct learned_times learned_times(const struct learned *learned,
                                   const struct learned_address *entry)
{
    const struct learned_key key = key_of(learned, &entry->address, ANY_NAME);
    struct learned_value value = {0};

    bpf_map_lookup_elem(map_of(learned), &key, &value);
    return (struct learned_times){value.expires_ns, value.used_ns};
}

int learned_renew(const struct learned *learned, const struct learned_address *entry,
                  struct learned_times times)
{
    const struct learned_key key = key_of(learned, &entry->address, ANY_NAME);
    const struct learned_times old = learned_times(learned, entry);
    const struct learned_value value = {
        .ports = entry->ports->id,
        .expires_ns = MAX(old.expires_ns, times.expires_ns),
        .used_ns = MAX(old.used_ns, times.used_ns),
    };

    return bpf_map_update_elem(map_of(learned), &key, &value, BPF_ANY);
}

static int write_union(struct learned *learned, struct learned_address *entry,
                       struct learned_times times)
{
    CLEANUP(portmap_clear) struct portmap all = {0};
    struct port_class *old = entry->ports;

    /* Twice: a name with no check brings the caps and zones of those before it too. */
    for (int round = 0; round < 2; round++)
        for (size_t i = 0; i < entry->pair_count; i++)
            if (i == 0 || entry->pairs[i].ports != entry->pairs[i - 1].ports)
                portmap_add_allowed(&all, &entry->pairs[i].ports->ports);

    int result = port_class_acquire(learned->tables, &all, &entry->ports);
    if (result < 0)
        return result;
    result = learned_renew(learned, entry, times);
    port_class_release(learned->tables, old);
    return result;
}

static void release_pair(struct learned *learned, const struct learned_pair *pair)
{
    admitted_name_release(learned->tables, pair->name);
    port_class_release(learned->tables, pair->ports);
}

static void free_entry(struct learned *learned, struct learned_address *entry)
{
    HASH_DEL(learned->addresses, entry);
    port_class_release(learned->tables, entry->ports);
    free(entry->pairs);
    free(entry);
}

static int write_pair(struct learned *learned, const char *name, const struct address *address,
                      const struct portmap *ports, struct learned_pair *pair)
{
    int result = admitted_name_acquire(learned->tables, name, &pair->name);

    if (result == 0)
        result = port_class_acquire(learned->tables, ports, &pair->ports);
    if (result == 0) {
        const struct learned_key key = key_of(learned, address, pair->name->id);
        const struct learned_value value = {.ports = pair->ports->id};

        result = bpf_map_update_elem(map_of(learned), &key, &value, BPF_ANY);
    }
    if (result < 0)
        release_pair(learned, pair);
    return result;
}

int learned_add(struct learned *learned, const char *name, const struct address *address,
                const struct portmap *ports, struct learned_times times)
{
    struct learned_address *entry = learned_find(learned, address);
    struct learned_pair *known = learned_find_pair(entry, name);
    struct learned_pair pair = {.learned_ns = times.used_ns};

    if (known) {
        known->learned_ns = times.used_ns;
        return learned_renew(learned, entry, times);
    }

    int result = write_pair(learned, name, address, ports, &pair);
    if (result < 0)
        return result;
    if (!entry) {
        entry = xcalloc(1, sizeof(*entry));
        entry->address = *address;
        HASH_ADD(hh, learned->addresses, address, sizeof(*address), entry);
    }
    entry->pairs = xreallocarray(entry->pairs, entry->pair_count + 1, sizeof(pair));
    entry->pairs[entry->pair_count++] = pair;
    learned->pair_count++;

    result = write_union(learned, entry, times);
    if (result < 0)
        learned_remove(learned, entry, &entry->pairs[entry->pair_count - 1]);
    return result;
}

void learned_remove(struct learned *learned, struct learned_address *entry,
                    struct learned_pair *pair)
{
    struct learned_key key = key_of(learned, &entry->address, pair->name->id);

    bpf_map_delete_elem(map_of(learned), &key);
    release_pair(learned, pair);
    *pair = entry->pairs[--entry->pair_count];
    learned->pair_count--;

    /* If this fails the wider union stays, and the policy allows all of it. */
    if (entry->pair_count > 0) {
        write_union(learned, entry, (struct learned_times){0});
        return;
    }
    key.name = ANY_NAME;
    bpf_map_delete_elem(map_of(learned), &key);
    free_entry(learned, entry);
}

void learned_clear(struct learned *learned)
{
    struct learned_key *keys = NULL;
    size_t count = 0;

    while (learned->addresses) {
        struct learned_address *entry = learned->addresses;

        APPEND(keys, count, key_of(learned, &entry->address, ANY_NAME));
        for (size_t i = 0; i < entry->pair_count; i++) {
            APPEND(keys, count, key_of(learned, &entry->address, entry->pairs[i].name->id));
            release_pair(learned, &entry->pairs[i]);
        }
        free_entry(learned, entry);
    }
    learned->pair_count = 0;
    if (count)
        tables_retire(learned->tables, MAP_LEARNED, keys, sizeof(*keys), count);
}
