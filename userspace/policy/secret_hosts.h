#pragma once

#include "policy/policy.h"

/* Adds each host of a `secret` statement once, as `x` or `*.x`. */
void policy_list_secret_hosts(const struct policy *policy, struct strings *hosts);
