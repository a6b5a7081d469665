/* `secret` and `sign` rules, for the files of this module. */
#pragma once

#include "policy/internal.h"

/* Of a sealed policy: the first rule past POLICY_MAX_SECRETS, or NULL. */
const struct rule *secrets_find_excess(const struct policy *policy);

/*
 * Whether the policy has a rule like `rule` for all its hosts and its header, with every flag of
 * `with` and none of `without`.
 */
bool secrets_cover(const struct policy *policy, const struct rule *rule, unsigned with,
                   unsigned without);

bool secrets_fit_ceilings(const struct policy *policy, const struct rule *rule);
