#include "datapath/relay_maps.h"

#include <bpf/bpf.h>

#include "base/ids.h"

_Static_assert(offsetof(struct origin_key, sandbox) == offsetof(struct proxy_key, sandbox),
               "one walk serves both");

static void delete_where(const struct kernel *kernel, enum kernel_map map, size_t key_size,
                         bool (*is_doomed)(const void *key, uint32_t owner, const void *context),
                         const void *context)
{
    size_t count = 0;
    AUTO_FREE char *keys = kernel_keys(kernel, map, key_size, &count);

    for (const char *key = keys; key < keys + count * key_size; key += key_size)
        if (is_doomed(key, ((const struct origin_key *)key)->sandbox, context))
            bpf_map_delete_elem(kernel->maps[map], key);
}

struct endpoints {
    uint32_t owner;
    const struct destination *all;
    size_t count;
};

static bool is_unlisted(const void *key, uint32_t owner, const void *context)
{
    const struct endpoints *endpoints = context;
    const struct proxy_key *proxy = key;

    for (size_t i = 0; i < endpoints->count; i++)
        if (proxy->port == endpoints->all[i].port &&
            address_equal(&proxy->address, &endpoints->all[i].address))
            return false;
    return owner == endpoints->owner;
}

int relay_set_proxies(const struct slot *slot, const struct destination *endpoints, size_t count)
{
    const struct kernel *kernel = &slot->tables->kernel;
    const uint32_t yes = 1;
    int result = 0;

    for (size_t i = 0; i < count && result == 0; i++) {
        const struct proxy_key key = {KEY_BITS(struct proxy_key), slot->ref.id,
                                      endpoints[i].address, endpoints[i].port};

        result = bpf_map_update_elem(kernel->maps[MAP_PROXIES], &key, &yes, BPF_ANY);
    }
    if (TAKE(slot->pinned->has_proxy, count > 0))
        delete_where(kernel, MAP_PROXIES, sizeof(struct proxy_key), is_unlisted,
                     &(struct endpoints){slot->ref.id, endpoints, count});
    return result;
}

void relay_forget_origins(const struct slot *slot)
{
    delete_where(&slot->tables->kernel, MAP_ORIGINS, sizeof(struct origin_key), is_unlisted,
                 &(struct endpoints){.owner = slot->ref.id});
}

static bool is_ownerless(const void *key, uint32_t owner, const void *living)
{
    (void)key;
    return !ids_contain(living, owner);
}

void relay_maps_sweep(struct tables *tables)
{
    CLEANUP(ids_clear) struct ids living = {0};

    for (uint32_t i = 0; i < MAX_SANDBOXES; i++)
        if (slot_is_taken(i))
            ids_add(&living, tables->kernel.slots[i].id);
    ids_sort(&living);
    delete_where(&tables->kernel, MAP_ORIGINS, sizeof(struct origin_key), is_ownerless, &living);
    delete_where(&tables->kernel, MAP_PROXIES, sizeof(struct proxy_key), is_ownerless, &living);
}
