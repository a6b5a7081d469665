#include "datapath/learned.h"

#include <bpf/bpf.h>
#include <sys/param.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/task.h"

static int map_of(const struct learned *learned)
{
    return learned->tables->kernel.maps[MAP_LEARNED];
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

struct learned_pair *learned_find_pair(const struct learned *learned, const struct address *address,
                                       uint32_t name)
{
    const struct learned_key key = key_of(learned, address, name);
    struct learned_pair *pair;

    HASH_FIND(hh, learned->pairs, &key, sizeof(key), pair);
    return pair;
}

struct learned_times learned_times(const struct learned *learned, const struct address *address)
{
    const struct learned_key key = key_of(learned, address, ANY_NAME);
    struct learned_value value = {0};

    bpf_map_lookup_elem(map_of(learned), &key, &value);
    return (struct learned_times){value.expires_ns, value.used_ns, value.used_ns};
}

int learned_renew(const struct learned *learned, const struct learned_address *entry,
                  struct learned_times times)
{
    const struct learned_key key = key_of(learned, &entry->address, ANY_NAME);
    const struct learned_times old = learned_times(learned, &entry->address);
    const struct learned_value value = {
        .ports = entry->ports->id,
        .expires_ns = MAX(old.expires_ns, times.expires_ns),
        .used_ns = MAX(old.used_ns, times.used_ns),
    };

    return bpf_map_update_elem(map_of(learned), &key, &value, BPF_ANY);
}

/* Changes nothing when it fails. */
static int write_union(struct learned *learned, struct learned_address *entry,
                       struct learned_times times)
{
    CLEANUP(portmap_clear) struct portmap all = {0};
    struct port_class *other;

    /* Twice: a name with no check brings the caps and zones of those before it too. */
    for (int round = 0; round < 2; round++)
        for (size_t i = 0; i < entry->use_count; i++)
            portmap_add_allowed(&all, &entry->uses[i].class->ports);

    int result = port_class_acquire(learned->tables, &all, &other);
    if (result < 0)
        return result;
    other = TAKE(entry->ports, other);
    result = learned_renew(learned, entry, times);
    port_class_release(learned->tables, result < 0 ? TAKE(entry->ports, other) : other);
    return result;
}

/* Returns whether the address has gained or lost a class by it. */
static bool count_use(struct learned_address *entry, struct port_class *class, bool is_added)
{
    size_t i = 0;

    while (i < entry->use_count && entry->uses[i].class != class)
        i++;
    if (i == entry->use_count)
        APPEND(entry->uses, entry->use_count, (struct class_use){class, 0});
    if (is_added)
        return entry->uses[i].pairs++ == 0;
    if (--entry->uses[i].pairs > 0)
        return false;
    entry->uses[i] = entry->uses[--entry->use_count];
    return true;
}

static void free_pair(struct learned *learned, struct learned_pair *pair)
{
    admitted_name_release(learned->tables, pair->name);
    port_class_release(learned->tables, pair->ports);
    free(pair);
}

static void free_entry(struct learned *learned, struct learned_address *entry)
{
    HASH_DEL(learned->addresses, entry);
    port_class_release(learned->tables, entry->ports);
    free(entry->uses);
    free(entry);
}

static int write_pair(struct learned *learned, const char *name, const struct address *address,
                      const struct portmap *ports, struct learned_pair *pair)
{
    int result = admitted_name_acquire(learned->tables, name, &pair->name);

    if (result == 0)
        result = port_class_acquire(learned->tables, ports, &pair->ports);
    if (result < 0)
        return result;
    pair->key = key_of(learned, address, pair->name->id);
    return bpf_map_update_elem(map_of(learned), &pair->key,
                               &(struct learned_value){.ports = pair->ports->id}, BPF_ANY);
}

static struct learned_address *link_pair(struct learned *learned, struct learned_pair *pair)
{
    struct learned_address *entry = learned_find(learned, &pair->key.address);

    if (!entry) {
        entry = xcalloc(1, sizeof(*entry));
        entry->address = pair->key.address;
        HASH_ADD(hh, learned->addresses, address, sizeof(entry->address), entry);
    }
    pair->entry = entry;
    entry->pair_count++;
    DL_PREPEND(entry->pairs, pair);
    HASH_ADD(hh, learned->pairs, key, sizeof(pair->key), pair);
    return entry;
}

int learned_add(struct learned *learned, const char *name, const struct address *address,
                const struct portmap *ports, struct learned_times times)
{
    const struct admitted_name *known = admitted_name_find(learned->tables, name);
    struct learned_pair *pair = known ? learned_find_pair(learned, address, known->id) : NULL;

    if (pair) {
        pair->learned_ns = times.learned_ns;
        DL_DELETE(pair->entry->pairs, pair);
        DL_PREPEND(pair->entry->pairs, pair);
        return learned_renew(learned, pair->entry, times);
    }
    pair = xcalloc(1, sizeof(*pair));
    pair->learned_ns = times.learned_ns;

    int result = write_pair(learned, name, address, ports, pair);
    if (result < 0) {
        free_pair(learned, pair);
        return result;
    }

    struct learned_address *entry = link_pair(learned, pair);
    result = count_use(entry, pair->ports, true) ? write_union(learned, entry, times)
                                                 : learned_renew(learned, entry, times);
    if (result < 0)
        learned_remove(learned, pair);
    return result;
}

void learned_remove(struct learned *learned, struct learned_pair *pair)
{
    struct learned_address *entry = pair->entry;
    const struct learned_key any = key_of(learned, &entry->address, ANY_NAME);
    const bool is_narrower = count_use(entry, pair->ports, false);

    bpf_map_delete_elem(map_of(learned), &pair->key);
    DL_DELETE(entry->pairs, pair);
    HASH_DEL(learned->pairs, pair);
    free_pair(learned, pair);
    if (--entry->pair_count == 0) {
        bpf_map_delete_elem(map_of(learned), &any);
        free_entry(learned, entry);
    } else if (is_narrower) {
        /* If this fails the wider union stays, and the policy allows all of it. */
        write_union(learned, entry, (struct learned_times){0});
    }
}

void learned_clear(struct learned *learned)
{
    struct learned_key *keys = NULL;
    size_t count = 0;

    HASH_CLEAR(hh, learned->pairs);
    while (learned->addresses) {
        struct learned_address *entry = learned->addresses;

        APPEND(keys, count, key_of(learned, &entry->address, ANY_NAME));
        while (entry->pairs) {
            APPEND(keys, count, entry->pairs->key);
            free_pair(learned, TAKE(entry->pairs, entry->pairs->next));
            task_yield();
        }
        free_entry(learned, entry);
    }
    if (count)
        garbage_add(learned->tables->garbage, MAP_LEARNED, keys, sizeof(*keys), count);
}
