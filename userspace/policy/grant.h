/*
 * Grants: allow rules that are added to a running sandbox's policy, and may have an end. They beat
 * `ask`, and yield to `deny` and to the ceiling. The digest and the normal form leave them out.
 */
#pragma once

#include "policy/policy.h"

/* The normal form of `text`, which is what follows "allow". The caller frees it. */
int grant_normalize(const char *text, char **normal, struct error *error);

struct host_test {
    bool (*is_host)(const void *context, const struct address *address);
    const void *context;
};

/* Fails, and says why, when the policy would leave the grant with no effect. */
int grant_check(const struct policy *policy, const char *text, struct host_test host,
                struct error *error);

/* The grant that approves `name` under an `ask` rule of the policy. The caller frees it. */
char *grant_for_approval(const struct policy *policy, size_t ask_rule, const char *name);

/* The line that adds a grant to a packed policy. `until_ns` is on the boot-time clock, or FOREVER.
 */
void grant_pack(FILE *out, const char *rule, uint64_t until_ns);
int grant_unpack(struct policy *policy, const char *line);
