/*
 * A program can add to an entry just after the daemon has taken it, and the daemon can die with one
 * in hand. The slot's own count of folded denials shows both, so the totals are exact anyway.
 */
#include "sandbox/intake/folds.h"

#include <bpf/bpf.h>

#include "base/alloc.h"

#define BATCH 256

struct ended_period {
    struct sandbox_slot *slot;
    uint64_t folded; /* read before the end, so all of it is in entries that are now due */
};

static void collect_entry(struct sandboxes *all, const struct fold_key *key, folds_logger *log)
{
    const uint32_t index = key->sandbox.slot % MAX_SANDBOXES;
    struct sandbox_slot *slot = &all->kernel.slots[index];
    const bool is_alive = slot->target_id && slot->id == key->sandbox.id;
    struct sandbox *sandbox = all->by_slot[index];
    struct fold fold;

    if (is_alive && (!sandbox || key->period == slot->fold_period))
        return;
    if (bpf_map_lookup_and_delete_elem(all->kernel.maps[MAP_FOLDS], key, &fold) < 0 || !is_alive ||
        !fold.count || key->reason >= REASON_COUNT)
        return;
    log(sandbox, key, &fold);
    slot->folded_reported += fold.count;
}

static int collect_entries(struct sandboxes *all, folds_logger *log)
{
    struct fold_key keys[BATCH];
    struct fold folds[BATCH];
    uint32_t position = 0;
    int result = 0;

    while (result == 0) {
        uint32_t count = BATCH;

        result = bpf_map_lookup_batch(all->kernel.maps[MAP_FOLDS], &position, &position, keys,
                                      folds, &count, NULL);
        if (result < 0 && result != -ENOENT)
            return result;
        for (size_t i = 0; i < count; i++)
            collect_entry(all, &keys[i], log);
    }
    return 0;
}

static void count_missing(const struct ended_period *period)
{
    struct sandbox_slot *slot = period->slot;

    if (period->folded <= slot->folded_reported)
        return;
    __atomic_fetch_add(&slot->lost, period->folded - slot->folded_reported, __ATOMIC_RELAXED);
    slot->folded_reported = period->folded;
}

void folds_collect(struct sandboxes *all, struct sandbox *only, folds_logger *log)
{
    AUTO_FREE struct ended_period *ended = NULL;
    size_t count = 0;

    for (struct sandbox *sandbox = only ?: all->list; sandbox;
         sandbox = only ? NULL : sandbox->next) {
        struct sandbox_slot *slot = sandbox->slot;
        const uint64_t folded = __atomic_load_n(&slot->folded, __ATOMIC_SEQ_CST);

        if (!__atomic_exchange_n(&slot->fold_entries, 0, __ATOMIC_SEQ_CST) &&
            folded == slot->folded_reported)
            continue;
        APPEND(ended, count, (struct ended_period){slot, folded});
        __atomic_fetch_add(&slot->fold_period, 1, __ATOMIC_SEQ_CST);
    }

    const int result = count ? collect_entries(all, log) : 0;
    if (result < 0)
        log_message("cannot read the counts of repeated denials: %s", strerror(-result));
    for (size_t i = 0; i < count && result == 0; i++)
        count_missing(&ended[i]);
}
