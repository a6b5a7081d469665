/* The rate limit on a sandbox's events. The kernel programs and the daemon draw on the same one. */
#pragma once

#include "abi.h"

/* Racing CPUs may overdraw a budget slightly, which is cheaper than a lock. */
static inline __attribute__((always_inline)) bool
budget_spend_from(__u64 *spent_until_ns, __u64 interval_ns, __u32 burst, __u64 now)
{
    const __u64 spent = *spent_until_ns;
    const __u64 start = spent > now ? spent : now;

    if (start - now >= interval_ns * burst)
        return false;
    *spent_until_ns = start + interval_ns;
    return true;
}

/* `now` is on the boot-time clock. */
static inline __attribute__((always_inline)) bool budget_spend(struct budget *budget, __u64 now)
{
    return budget_spend_from(&budget->spent_until_ns, budget->interval_ns, budget->burst, now);
}
