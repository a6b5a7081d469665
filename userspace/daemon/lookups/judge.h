/* Rules on the DNS worker's questions for one sandbox. It takes none of the worker's word for it.
 */
#pragma once

#include "daemon/lookups/aliases.h"
#include "daemon/lookups/reports.h"

struct lookup_judge {
    const struct lookups_owner *owner;
    const struct policy *policy; /* NULL denies everything */
    bool audit;
    struct lookup_aliases aliases;
    struct lookup_reports reports;
};

/*
 * Fills in all of the ruling but its lookup and its servers. A large answer may be unfinished at
 * `deadline`, of CLOCK_MONOTONIC: it then returns false, to be called again with the same ruling
 * and `step`. Those two start zeroed.
 */
bool lookup_judge_rule(struct lookup_judge *judge, const struct dns_question *question,
                       struct dns_ruling *ruling, size_t *step, uint64_t deadline);
void lookup_judge_clear(struct lookup_judge *judge);
