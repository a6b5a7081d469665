/*
 * Grants: allow rules that are added to a running sandbox's policy, and may have an end. They beat
 * `ask`, and yield to `deny` and to the ceiling. The digest and the normal form leave them out.
 */
#pragma once

#include "policy/policy.h"

struct policy_grant {
    const char *rule;  /* in normal form, without "allow " */
    uint64_t until_ns; /* on the boot-time clock, or FOREVER */
};

/*
 * A policy that borrows `base` and adds the grants, at a cost that does not depend on the base.
 * The base has no grants and must outlive the result. policy_free() leaves the base alone.
 * Fails if a grant would get round one of the base's request denials.
 */
int policy_with_grants(const struct policy *base, const struct policy_grant *grants, size_t count,
                       struct policy **out, struct error *error);

/*
 * The overlay: complete entries for the addresses that the grants cover, and none for inbound. The
 * longest match in it, or failing that in the base's table, decides as the whole policy does. A
 * grant for a name covers no address. One for a class covers all, since any may become the host's.
 */
int policy_compile_grants(const struct policy *granted, struct policy_table *table,
                          struct error *error);

/* The normal form of `text`, which is what follows "allow". The caller frees it. */
int grant_normalize(const char *text, char **normal, struct error *error);

/* Fails, and says why, when the grant could have no effect. `zone` is the one entered, or 0. */
int grant_check(const struct policy *policy, const char *text, struct host_test host, uint64_t zone,
                struct error *error);

/* The grant that approves `name` under an `ask` rule of the policy. The caller frees it. */
char *grant_for_approval(const struct policy *policy, size_t ask_rule, const char *name);
