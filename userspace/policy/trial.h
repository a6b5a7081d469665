/* Tries an attempt at one protocol and port, as if the policy had one more rule, without building
 * it. */
#pragma once

#include "policy/hint.h"
#include "policy/rule.h"

static inline struct hint hint_blocked_by(enum obstacle obstacle, size_t rule)
{
    return (struct hint){.obstacle = obstacle, .rule = rule};
}

/* What would still stop it. The rule allows the attempt's destination and `point`. */
struct hint trial_with_rule(const struct policy *policy, const struct attempt *attempt,
                            uint32_t point, const struct rule *rule);

bool trial_passes_as_is(const struct policy *policy, const struct attempt *attempt, uint32_t point);
