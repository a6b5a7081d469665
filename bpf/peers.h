/* The event for a peer that calls in. */
#pragma once

#include "report.h"

/*
 * Reports a peer that may be answered, once for each address. Source addresses can be forged
 * without limit, so these events have their own budget and cannot crowd out the sandbox's.
 */
static __noinline void report_peer(const struct sandbox *sandbox, struct attempt *attempt)
{
    const struct flow_key key = {
        .sandbox = sandbox->ref.id, .remote.address = attempt->to.address, .is_peer = true};
    struct sandbox_slot *slot = sandbox->slot;
    const __u32 yes = 1;

    attempt->judgement.reason = REASON_INBOUND;
    if (!bpf_map_lookup_elem(&seen, &key) && !ring_is_crowded() &&
        budget_spend_from(&slot->peer_until_ns, slot->allow_budget.interval_ns,
                          slot->allow_budget.burst, bpf_ktime_get_boot_ns()) &&
        emit(sandbox, attempt, VERDICT_ALLOW, false))
        bpf_map_update_elem(&seen, &key, &yes, BPF_ANY);
}
