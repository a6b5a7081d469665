/* `use NAME read`. */
#pragma once

#include "policy/internal.h"

/* Adds the `read` rules for as much of an allowing rule as is HTTP, which may be nothing. */
void read_only_add(struct policy *policy, const struct rule *rule);
