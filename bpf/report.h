/* The last step of every decision: count it, report it, and apply the sandbox's mode. */
#pragma once

#include "budget.h"
#include "judge.h"

/* What a hook knows about one attempt to send. */
struct attempt {
    struct destination to;
    struct destination from;
    const struct socket_state *state; /* NULL when no socket is known */
    const struct hello *hello;        /* with a name from the wire, or NULL */
    __u64 socket;                     /* see struct kernel_event */
    struct judgement judgement;
    __u8 layer;
};

/* The distinct denials of one sandbox whose repeats are counted in one period. */
#define MAX_DENY_COUNTS 256

/* The last quarter of the ring is rationed, so that no sandbox can fill it for the others. */
#define CROWDED_BYTES (RING_BYTES / 4 * 3)
#define CROWDED_INTERVAL_NS 1000000000
#define CROWDED_BURST 16

/* How a denial reaches the log. */
enum delivery {
    DELIVERY_LOST,
    DELIVERY_RING,
    DELIVERY_COUNT,
    DELIVERY_COUNT_AND_RING, /* the daemon has yet to hear of its socket */
};

static __always_inline bool ring_is_crowded(void)
{
    return bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) > CROWDED_BYTES;
}

/* The slot's total rises last, so the daemon can detect a repeat added to an entry that it deleted.
 */
static __always_inline bool deny_count_add(struct sandbox_slot *slot,
                                           const struct deny_count_key *key, __u64 now)
{
    struct deny_count *repeats = bpf_map_lookup_elem(&folds, key);

    if (!repeats)
        return false;
    if (!repeats->first_ns)
        repeats->first_ns = now;
    repeats->last_ns = now;
    __sync_fetch_and_add(&repeats->count, 1);
    __sync_fetch_and_add(&slot->repeats_counted, 1);
    return true;
}

static __always_inline void deny_count_start(struct sandbox_slot *slot,
                                             const struct deny_count_key *key)
{
    static const struct deny_count empty;

    if (slot->deny_count_entries < MAX_DENY_COUNTS &&
        !bpf_map_update_elem(&folds, key, &empty, BPF_NOEXIST))
        __sync_fetch_and_add(&slot->deny_count_entries, 1);
}

/*
 * A repeat takes nothing from the sandbox's budget, so a flood hides no other denial. A count
 * cannot hold a name from the wire or a socket's cookie, so those events have budgets of their own.
 */
static __always_inline enum delivery
choose_delivery(const struct sandbox *sandbox, const struct attempt *attempt, enum verdict verdict)
{
    struct sandbox_slot *slot = sandbox->slot;
    struct deny_count_key key = {
        .sandbox = sandbox->ref,
        .period = slot->deny_count_period,
        .verdict = verdict,
        .reason = attempt->judgement.reason,
        .layer = attempt->layer,
        .destination = attempt->to,
        .source = attempt->from.address,
    };
    if (attempt->state)
        key.process = attempt->state->process;

    struct budget *budget = &slot->denial_budget;
    const __u64 now = bpf_ktime_get_boot_ns();

    if (!attempt->hello && deny_count_add(slot, &key, now))
        return attempt->socket && key.verdict == VERDICT_DENY && !ring_is_crowded() &&
                       budget_spend_from(&slot->repeat_until_ns, budget->interval_ns, budget->burst,
                                         now)
                   ? DELIVERY_COUNT_AND_RING
                   : DELIVERY_COUNT;
    if (!budget_spend_from(attempt->hello ? &slot->named_until_ns : &budget->spent_until_ns,
                           budget->interval_ns, budget->burst, now))
        return DELIVERY_LOST;
    if (ring_is_crowded() &&
        !budget_spend_from(&slot->crowded_until_ns, CROWDED_INTERVAL_NS, CROWDED_BURST, now))
        return DELIVERY_LOST;
    if (!attempt->hello)
        deny_count_start(slot, &key);
    return DELIVERY_RING;
}

static __always_inline struct kernel_event *reserve_event(const struct hello *hello)
{
    if (!hello)
        return bpf_ringbuf_reserve(&events, sizeof(struct kernel_event), 0);

    struct named_event *named = bpf_ringbuf_reserve(&events, sizeof(*named), 0);
    if (named)
        __builtin_memcpy(__builtin_assume_aligned(named->name, 4),
                         __builtin_assume_aligned(hello->key.name, 4), NAME_SIZE);
    return (struct kernel_event *)named;
}

static __always_inline bool emit(const struct sandbox *sandbox, const struct attempt *attempt,
                                 enum verdict verdict, bool is_repeat)
{
    struct kernel_event *event = reserve_event(attempt->hello);
    if (!event)
        return false;

    __builtin_memset(event, 0, sizeof(*event));
    event->time_ns = bpf_ktime_get_boot_ns();
    event->socket = verdict == VERDICT_DENY ? attempt->socket : 0;
    event->sandbox = sandbox->ref;
    event->generation = sandbox->active.generation;
    event->verdict = verdict;
    event->reason = attempt->judgement.reason;
    event->layer = attempt->layer;
    event->is_repeat = is_repeat;
    event->destination = attempt->to;
    event->source = attempt->from;
    if (attempt->hello)
        event->form = attempt->hello->form;
    if (attempt->state)
        event->process = attempt->state->process;
    bpf_ringbuf_submit(event, 0);
    return true;
}

static __always_inline void report_allowed(const struct sandbox *sandbox,
                                           const struct attempt *attempt)
{
    const struct flow_key key = {.sandbox = sandbox->ref.id, .remote = attempt->to};
    const __u32 yes = 1;

    if (!bpf_map_lookup_elem(&seen, &key) && !ring_is_crowded() &&
        budget_spend(&sandbox->slot->allow_budget, bpf_ktime_get_boot_ns()) &&
        emit(sandbox, attempt, VERDICT_ALLOW, false))
        bpf_map_update_elem(&seen, &key, &yes, BPF_ANY);
}

static __always_inline void report_denied(const struct sandbox *sandbox,
                                          const struct attempt *attempt, enum verdict verdict)
{
    const enum delivery delivery = choose_delivery(sandbox, attempt, verdict);
    const bool is_repeat = delivery == DELIVERY_COUNT_AND_RING;

    if (delivery == DELIVERY_COUNT)
        return;
    if (delivery == DELIVERY_LOST || (!emit(sandbox, attempt, verdict, is_repeat) && !is_repeat))
        __sync_fetch_and_add(&sandbox->slot->lost, 1);
}

static __noinline enum outcome conclude(const struct sandbox *sandbox,
                                        const struct attempt *attempt)
{
    struct sandbox_slot *slot = sandbox->slot;
    const __u32 reason = attempt->judgement.reason % REASON_SLOTS;
    const bool audited = sandbox->active.audit && !attempt->judgement.firm;

    /* The client's connection and its requests have been counted. Only here is a name's cap. */
    if (attempt->state && attempt->state->conn.of_relay &&
        (reason == REASON_OK || (audited && reason != REASON_UPLOAD_CAP)))
        return PASS;
    __sync_fetch_and_add(&slot->reasons[reason], 1);
    if (reason == REASON_OK) {
        report_allowed(sandbox, attempt);
        return PASS;
    }
    if (audited)
        __sync_fetch_and_add(&slot->audited, 1);
    report_denied(sandbox, attempt, audited ? VERDICT_AUDIT : VERDICT_DENY);
    return audited ? PASS : REFUSE;
}

/* Denies in any mode, for when the real destination is unknown and could be a metadata service. */
static __always_inline enum outcome refuse(const struct sandbox *sandbox, struct attempt *attempt,
                                           enum reason reason)
{
    attempt->judgement = (struct judgement){.reason = reason, .firm = true};
    return conclude(sandbox, attempt);
}
