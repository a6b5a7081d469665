#include "sandbox/maps/traces.h"

#include <bpf/bpf.h>
#include <stddef.h>

#include "base/alloc.h"

static const struct timeval delay = {.tv_sec = 1};

_Static_assert(offsetof(struct flow_key, sandbox) == 0 && offsetof(struct local_key, scope) == 0,
               "a key starts with its owner's id");

struct owners {
    uint32_t *ids; /* sorted */
    size_t count;
};

static int compare_ids(const void *left, const void *right)
{
    const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

    return (a > b) - (a < b);
}

/* Such an entry has no owner's id, and its guest removes it. */
static bool is_resolver_port(const char *key)
{
    uint32_t scope;

    memcpy(&scope, key, sizeof(scope));
    return scope & RESOLVER_SCOPE;
}

/* In one batch: a walk from key to key starts over whenever the programs evict its place. */
static void sweep(struct sandboxes *all, enum kernel_map map, const struct owners *living)
{
    const int fd = all->kernel.maps[map];
    struct bpf_map_info info = {0};
    uint32_t size = sizeof(info), position;

    if (bpf_obj_get_info_by_fd(fd, &info, &size) < 0)
        return;

    AUTO_FREE char *keys = xcalloc(info.max_entries, info.key_size);
    AUTO_FREE char *values = xcalloc(info.max_entries, info.value_size);
    uint32_t count = info.max_entries;
    size_t dead = 0;

    const int result = bpf_map_lookup_batch(fd, NULL, &position, keys, values, &count, NULL);
    if (result < 0 && result != -ENOENT) {
        log_message("cannot read the map %s: %s", info.name, strerror(-result));
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const char *key = keys + i * info.key_size;

        if (!is_resolver_port(key) &&
            !bsearch(key, living->ids, living->count, sizeof(*living->ids), compare_ids))
            memmove(keys + dead++ * info.key_size, key, info.key_size);
    }
    tables_retire(&all->tables, map, TAKE_PTR(keys), info.key_size, dead);
}

static void on_sweep(evutil_socket_t fd, short what, void *context)
{
    struct sandboxes *all = context;
    struct owners living = {0};

    (void)fd, (void)what;
    APPEND(living.ids, living.count, HOST_SCOPE);
    for (const struct sandbox *sandbox = all->list; sandbox; sandbox = sandbox->next)
        APPEND(living.ids, living.count, sandbox->ref.id);
    qsort(living.ids, living.count, sizeof(*living.ids), compare_ids);

    sweep(all, MAP_FLOWS, &living);
    sweep(all, MAP_EXCESS_FLOWS, &living);
    sweep(all, MAP_SEEN, &living);
    sweep(all, MAP_METERS, &living);
    sweep(all, MAP_LOCALS, &living);
    free(living.ids);
}

void traces_sweep_later(struct sandboxes *all)
{
    if (!all->trace_sweeper)
        all->trace_sweeper = evtimer_new(all->loop, on_sweep, all);
    if (!evtimer_pending(all->trace_sweeper, NULL))
        evtimer_add(all->trace_sweeper, &delay);
}
