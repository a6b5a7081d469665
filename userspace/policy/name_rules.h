/*
 * How name rules hold beside address rules. The kernel opens an address without asking for a name,
 * so it is told which names to refuse on the wire, and which ports a lookup takes away.
 */
#pragma once

#include "policy/internal.h"

/* Adds the entries for the policy's and its ceilings' rules, and says where the kernel finds them.
 */
void name_rules_compile(const struct policy *policy, struct policy_table *table);

/* The same for the overlay of a policy with grants, which has entries only if its table has none.
 */
void name_rules_compile_grants(const struct policy *granted, struct policy_table *overlay);
