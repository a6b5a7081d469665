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

/* The rule by which the name may be looked up, or would be asked about, or NULL. */
const struct rule *trial_lookup_rule(const struct policy *policy, const char *name);

/* A rule to try for the attempt's name, with its options and no ports yet. */
struct rule trial_name_rule(const struct policy *policy, const struct attempt *attempt);

/* Under zones a rule needs one. `like` is a rule that the name has already, or NULL. */
void trial_choose_zone(const struct policy *policy, const struct attempt *attempt,
                       const struct rule *like, struct rule *rule);
