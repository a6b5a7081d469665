/* Once a policy has a zone, every rule that allows something is in one or is shared. */
#pragma once

#include "policy/internal.h"

/* Whether the rule needs a zone and has none. */
bool zones_leave_out(const struct rule *rule);

/* Makes the policy's `zones`. */
void zones_seal(struct policy *policy);

/* Reports each rule that is left out. Returns whether there is none. */
bool zones_check(const struct policy *policy, const struct policy_reporter *reporter);
