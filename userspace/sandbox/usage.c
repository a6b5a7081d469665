#include "sandbox/usage.h"

#include <bpf/bpf.h>

#include "sandbox/sandbox.h"

struct sandbox_usage usage_of_sandbox(const struct sandbox *sandbox)
{
    const struct sandbox_slot *slot = sandbox->slot;
    struct sandbox_usage usage = {.name = sandbox->spec.name,
                                  .learned = sandbox->learned.pair_count};
    struct usage_counters *counters = &usage.counters;
    uint64_t all = 0;

    /* The programs count the reason first, so in this order `denied` is never negative. */
    counters->audited = __atomic_load_n(&slot->audited, __ATOMIC_ACQUIRE);
    counters->lost = __atomic_load_n(&slot->lost, __ATOMIC_RELAXED);
    for (size_t reason = 0; reason < REASON_COUNT; reason++) {
        counters->reasons[reason] = __atomic_load_n(&slot->reasons[reason], __ATOMIC_RELAXED);
        all += counters->reasons[reason];
    }
    counters->allowed = counters->reasons[REASON_OK];
    counters->denied = all - counters->allowed - counters->audited;
    return usage;
}

/* A `sign` of -1 subtracts, modulo 2^64. */
static void add_counters(struct usage_counters *sum, const struct sandbox *sandbox, int sign)
{
    const struct usage_counters counters = usage_of_sandbox(sandbox).counters;
    const uint64_t factor = (uint64_t)sign;

    for (size_t reason = 0; reason < REASON_COUNT; reason++)
        sum->reasons[reason] += factor * counters.reasons[reason];
    sum->allowed += factor * counters.allowed;
    sum->denied += factor * counters.denied;
    sum->audited += factor * counters.audited;
    sum->lost += factor * counters.lost;
}

void usage_start(struct sandboxes *all)
{
    for (const struct sandbox *sandbox = all->list; sandbox; sandbox = sandbox->next)
        add_counters(&all->usage_offset, sandbox, -1);
    all->usage_started = true;
}

void usage_retire(const struct sandbox *sandbox)
{
    if (sandbox->all->usage_started)
        add_counters(&sandbox->all->usage_offset, sandbox, 1);
}

static struct map_usage measure_map(const struct kernel *kernel, enum kernel_map map,
                                    const char *name)
{
    struct bpf_map_info info = {0};
    __u32 size = sizeof(info);
    size_t count = 0;

    if (bpf_obj_get_info_by_fd(kernel->maps[map], &info, &size) == 0)
        free(kernel_keys(kernel, map, info.key_size, &count));
    return (struct map_usage){name, count, info.max_entries};
}

struct host_usage usage_of_host(const struct sandboxes *all)
{
    /* The maps that can fill. The others evict, or grow as far as the sandboxes' quotas let them.
     */
    struct host_usage usage = {
        .counters = all->usage_offset,
        .lookups = *lookup_service_latency(all->resolver),
        .learned_quota = all->limits.address_quota,
        .maps = {{"sandboxes", 0, MAX_SANDBOXES},
                 measure_map(&all->kernel, MAP_LOCALS, "locals"),
                 measure_map(&all->kernel, MAP_VETHS, "veths"),
                 measure_map(&all->kernel, MAP_INTERFACES, "interfaces")},
    };

    for (const struct sandbox *sandbox = all->list; sandbox; sandbox = sandbox->next) {
        add_counters(&usage.counters, sandbox, 1);
        usage.maps[0].entries++;
    }
    return usage;
}
