/*
 * A program can add to an entry just after the daemon has taken it, and the daemon can die with one
 * in hand. The slot's own count of such denials shows both, so the totals are exact anyway.
 */
#include "daemon/intake/deny_counts.h"

#include <bpf/bpf.h>

#include "base/alloc.h"

#define BATCH 256

struct ended_period {
    struct sandbox_ref sandbox;
    uint64_t repeats_counted; /* read before the end, so all of it is in entries that are now due */
};

static void collect_entry(const struct kernel *kernel, const struct deny_count_key *key,
                          deny_count_logger *log)
{
    struct sandbox *sandbox = sandboxes_find_ref(key->sandbox);
    struct deny_count repeats;

    if (sandbox && key->period == sandbox->slot.pinned->deny_count_period)
        return;
    if (bpf_map_lookup_and_delete_elem(kernel->maps[MAP_DENY_COUNTS], key, &repeats) < 0 ||
        !sandbox || !repeats.count || key->reason >= REASON_COUNT)
        return;
    log(sandbox, key, &repeats);
    sandbox->slot.pinned->repeats_reported += repeats.count;
}

static int collect_entries(const struct kernel *kernel, deny_count_logger *log)
{
    struct deny_count_key keys[BATCH];
    struct deny_count folds[BATCH];
    uint32_t position = 0;
    int result = 0;

    while (result == 0) {
        uint32_t count = BATCH;

        result = bpf_map_lookup_batch(kernel->maps[MAP_DENY_COUNTS], &position, &position, keys,
                                      folds, &count, NULL);
        if (result < 0 && result != -ENOENT)
            return result;
        for (size_t i = 0; i < count; i++, task_yield())
            collect_entry(kernel, &keys[i], log);
    }
    return 0;
}

static void count_missing(const struct ended_period *period)
{
    const struct sandbox *sandbox = sandboxes_find_ref(period->sandbox);
    struct sandbox_slot *slot = sandbox ? sandbox->slot.pinned : NULL;

    if (!slot || period->repeats_counted <= slot->repeats_reported)
        return;
    __atomic_fetch_add(&slot->lost, period->repeats_counted - slot->repeats_reported,
                       __ATOMIC_RELAXED);
    slot->repeats_reported = period->repeats_counted;
}

static void end_period(const struct sandbox *sandbox, struct ended_period **ended, size_t *count)
{
    struct sandbox_slot *slot = sandbox->slot.pinned;
    const uint64_t repeats_counted = __atomic_load_n(&slot->repeats_counted, __ATOMIC_SEQ_CST);

    if (!__atomic_exchange_n(&slot->deny_count_entries, 0, __ATOMIC_SEQ_CST) &&
        repeats_counted == slot->repeats_reported)
        return;
    APPEND(*ended, *count, (struct ended_period){sandbox->slot.ref, repeats_counted});
    __atomic_fetch_add(&slot->deny_count_period, 1, __ATOMIC_SEQ_CST);
}

void deny_counts_collect(const struct kernel *kernel, struct sandbox *only, deny_count_logger *log)
{
    static struct task_lock lock;
    AUTO_FREE struct ended_period *ended = NULL;
    size_t count = 0;

    task_lock(&lock);
    for (struct sandbox *each = only ?: sandboxes_first(); each; each = only ? NULL : each->next)
        if (each->backend)
            end_period(each, &ended, &count);

    const int result = count ? collect_entries(kernel, log) : 0;
    if (result < 0)
        log_message("cannot read the counts of repeated denials: %s", strerror(-result));
    for (size_t i = 0; i < count && result == 0; i++)
        count_missing(&ended[i]);
    task_unlock(&lock);
}
