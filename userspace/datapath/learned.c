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

struct learned_pair *learned_find_named(const struct learned *learned,
                                        const struct address *address, const char *name)
{
    const struct admitted_name *known = admitted_name_find(learned->tables, name);

    return known ? learned_find_pair(learned, address, known->id) : NULL;
}

struct learned_names learned_names_of(const struct learned_pair *pair)
{
    struct learned_names names = {
        .name = pair->name->text, .is_alias = pair->is_alias, .in_hosts = pair->in_hosts};

    for (size_t i = 0; i < MAX_ORIGINS && pair->origins[i]; i++)
        names.origins[names.origin_count++] = pair->origins[i]->text;
    return names;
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
    for (size_t i = 0; i < entry->use_count; i++)
        portmap_withhold(&all, &entry->uses[i].class->ports, true);
    for (size_t i = 0; i < entry->use_count; i++)
        portmap_copy_marks(&all, &entry->uses[i].class->ports);

    int result = port_class_acquire(learned->tables, &all, &other);
    if (result < 0)
        return result;
    other = TAKE(entry->ports, other);
    result = learned_renew(learned, entry, times);
    port_class_release(learned->tables, result < 0 ? TAKE(entry->ports, other) : other);
    return result;
}

static int write_address(struct learned *learned, struct learned_address *entry,
                         struct learned_times times)
{
    const int result =
        entry->is_stale ? write_union(learned, entry, times) : learned_renew(learned, entry, times);

    if (result == 0)
        entry->is_stale = false;
    return result;
}

static void count_use(struct learned_address *entry, struct port_class *class, bool is_added)
{
    size_t i = 0;

    while (i < entry->use_count && entry->uses[i].class != class)
        i++;
    if (i == entry->use_count)
        APPEND(entry->uses, entry->use_count, (struct class_use){class, 0});
    if (is_added) {
        entry->is_stale |= entry->uses[i].pairs++ == 0;
    } else if (--entry->uses[i].pairs == 0) {
        entry->uses[i] = entry->uses[--entry->use_count];
        entry->is_stale = true;
    }
}

static void free_pair(struct learned *learned, struct learned_pair *pair)
{
    admitted_name_release(learned->tables, pair->name);
    for (size_t i = 0; i < MAX_ORIGINS; i++)
        admitted_name_release(learned->tables, pair->origins[i]);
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

static int fill_pair(struct learned *learned, const struct learned_names *names,
                     const struct address *address, const struct portmap *ports,
                     struct learned_pair *pair)
{
    int result = admitted_name_acquire(learned->tables, names->name, &pair->name);

    for (size_t i = 0; i < names->origin_count && result == 0; i++)
        result = admitted_name_acquire(learned->tables, names->origins[i], &pair->origins[i]);
    if (result < 0)
        return result;
    pair->is_alias = names->is_alias;
    pair->in_hosts = names->in_hosts;
    pair->key = key_of(learned, address, pair->name->id);
    return port_class_acquire(learned->tables, ports, &pair->ports);
}

static int write_pair(const struct learned *learned, const struct learned_pair *pair)
{
    struct learned_value value = {.ports = pair->ports->id, .is_alias = pair->is_alias};

    for (size_t i = 0; i < MAX_ORIGINS && pair->origins[i]; i++)
        value.origins[i] = pair->origins[i]->id;
    return bpf_map_update_elem(map_of(learned), &pair->key, &value, BPF_ANY);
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

/* Gives `pair` what `next` says, and leaves in `next` what is to be freed. */
static int update_pair(struct learned *learned, struct learned_pair *pair,
                       struct learned_pair *next, struct learned_times times)
{
    struct learned_address *entry = pair->entry;

    pair->learned_ns = times.learned_ns;
    pair->in_hosts = next->in_hosts;
    DL_DELETE(entry->pairs, pair);
    DL_PREPEND(entry->pairs, pair);
    if (pair->ports == next->ports && pair->is_alias == next->is_alias &&
        memcmp(pair->origins, next->origins, sizeof(pair->origins)) == 0)
        return write_address(learned, entry, times);

    const int result = write_pair(learned, next);

    if (result < 0)
        return result;
    count_use(entry, next->ports, true);
    count_use(entry, pair->ports, false);
    pair->is_alias = next->is_alias;
    next->ports = TAKE(pair->ports, next->ports);
    for (size_t i = 0; i < MAX_ORIGINS; i++)
        next->origins[i] = TAKE(pair->origins[i], next->origins[i]);
    return write_address(learned, entry, times);
}

int learned_add(struct learned *learned, const struct learned_names *names,
                const struct address *address, const struct portmap *ports,
                struct learned_times times)
{
    struct learned_pair *known = learned_find_named(learned, address, names->name);
    struct learned_pair *pair = xcalloc(1, sizeof(*pair));
    int result = fill_pair(learned, names, address, ports, pair);

    if (result == 0)
        result = known ? update_pair(learned, known, pair, times) : write_pair(learned, pair);
    if (result < 0 || known) {
        free_pair(learned, pair);
        return result;
    }
    pair->learned_ns = times.learned_ns;

    struct learned_address *entry = link_pair(learned, pair);
    count_use(entry, pair->ports, true);
    result = write_address(learned, entry, times);
    if (result < 0)
        learned_remove(learned, pair);
    return result;
}

void learned_remove(struct learned *learned, struct learned_pair *pair)
{
    struct learned_address *entry = pair->entry;
    const struct learned_key any = key_of(learned, &entry->address, ANY_NAME);

    count_use(entry, pair->ports, false);
    bpf_map_delete_elem(map_of(learned), &pair->key);
    DL_DELETE(entry->pairs, pair);
    HASH_DEL(learned->pairs, pair);
    free_pair(learned, pair);
    if (--entry->pair_count == 0) {
        bpf_map_delete_elem(map_of(learned), &any);
        free_entry(learned, entry);
    } else if (entry->is_stale) {
        /* If this fails the old union stays, and the policy allows all of it. */
        write_address(learned, entry, (struct learned_times){0});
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
