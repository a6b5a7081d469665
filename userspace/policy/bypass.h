/*
 * The relay gets a connection because a lookup opened its address. One that an address rule opens
 * needs no lookup and no name, and so would get round a request denial.
 */
#pragma once

#include "policy/internal.h"

/* Reports the first such pair in a sealed policy. Returns whether there is none. */
bool bypass_check(const struct policy *policy, const struct policy_reporter *reporter);

/* The same for the policy's grants, and `added`, which may be NULL. */
int bypass_check_grants(const struct policy *policy, const struct rule *added, struct error *error);
