/* The `quiet` statement: names whose denials are expected. */
#pragma once

#include "policy/internal.h"

/* Parses what follows the keyword into a zeroed rule. The caller clears it, also on failure. */
int quiet_parse(struct scanner *scanner, struct rule *rule);

/* Makes the policy's `quiet` index. */
void quiet_seal(struct policy *policy);

/* The policy's own most specific `quiet` that matches the name, or NULL. */
const struct rule *quiet_find(const struct policy *policy, const char *name);
