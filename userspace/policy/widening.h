/* Whether a change to a policy lets more through. */
#pragma once

#include "policy/policy.h"

/*
 * Compares rule with rule, so the answer holds beside any other policy, and for a ceiling. It errs
 * towards true: a new rule counts unless one old rule covers all of it.
 */
bool policy_allows_more(const struct policy *before, const struct policy *after);
