/* The last step of every decision: count it, report it, and apply the sandbox's mode. */
#pragma once

#include "judge.h"

/* What a hook knows about one attempt to send. */
struct attempt {
    struct destination to;
    struct destination from;
    const struct socket_state *state; /* NULL when no socket is known */
    const struct name_key *name;      /* from the wire, or NULL */
    __u64 socket;                     /* see struct kernel_event */
    struct judgement judgement;
    __u8 layer;
};

/* Racing CPUs may overdraw a budget slightly, which is cheaper than a lock. */
static __always_inline bool budget_spend(struct budget *budget, __u64 now)
{
    const __u64 start = budget->spent_until_ns > now ? budget->spent_until_ns : now;

    if (start - now >= (__u64)budget->interval_ns * budget->burst)
        return false;
    budget->spent_until_ns = start + budget->interval_ns;
    return true;
}

static __always_inline struct kernel_event *reserve_event(const struct name_key *name)
{
    if (!name)
        return bpf_ringbuf_reserve(&events, sizeof(struct kernel_event), 0);

    struct named_event *named = bpf_ringbuf_reserve(&events, sizeof(*named), 0);
    if (named)
        __builtin_memcpy(__builtin_assume_aligned(named->name, 4),
                         __builtin_assume_aligned(name->name, 4), NAME_SIZE);
    return (struct kernel_event *)named;
}

static __always_inline bool emit(const struct sandbox *sandbox, const struct attempt *attempt,
                                 enum verdict verdict, struct budget *budget)
{
    const __u64 now = bpf_ktime_get_boot_ns();
    if (!budget_spend(budget, now))
        return false;

    struct kernel_event *event = reserve_event(attempt->name);
    if (!event)
        return false;

    __builtin_memset(event, 0, sizeof(*event));
    event->time_ns = now;
    event->socket = verdict == VERDICT_DENY ? attempt->socket : 0;
    event->sandbox = sandbox->ref;
    event->generation = sandbox->view.generation;
    event->verdict = verdict;
    event->reason = attempt->judgement.reason;
    event->layer = attempt->layer;
    event->destination = attempt->to;
    event->source = attempt->from;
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

    if (!bpf_map_lookup_elem(&seen, &key) &&
        emit(sandbox, attempt, VERDICT_ALLOW, &sandbox->slot->allow_budget))
        bpf_map_update_elem(&seen, &key, &yes, BPF_ANY);
}

static __noinline enum outcome conclude(const struct sandbox *sandbox,
                                        const struct attempt *attempt)
{
    struct sandbox_slot *slot = sandbox->slot;
    const __u32 reason = attempt->judgement.reason % REASON_SLOTS;

    __sync_fetch_and_add(&slot->reasons[reason], 1);
    if (reason == REASON_RULE) {
        report_allowed(sandbox, attempt);
        return PASS;
    }

    const bool audited = sandbox->view.audit && !attempt->judgement.firm;
    if (audited)
        __sync_fetch_and_add(&slot->audited, 1);
    if (!emit(sandbox, attempt, audited ? VERDICT_AUDIT : VERDICT_DENY, &slot->denial_budget))
        __sync_fetch_and_add(&slot->lost, 1);
    return audited ? PASS : REFUSE;
}

/* Denies in any mode, for when the real destination is unknown and could be a metadata service. */
static __always_inline enum outcome refuse(const struct sandbox *sandbox, struct attempt *attempt,
                                           enum reason reason)
{
    attempt->judgement = (struct judgement){.reason = reason, .firm = true};
    return conclude(sandbox, attempt);
}
