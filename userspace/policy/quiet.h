/* The `quiet` statement: names whose denials are expected. */
#pragma once

#include "policy/internal.h"

/* The policy's own most specific `quiet` that matches the name, or NULL. */
const struct rule *quiet_find(const struct policy *policy, const char *name);
