/* Rules added to a sandbox beside its policy. For a task that has locked it. */
#pragma once

#include "daemon/sandbox.h"

/*
 * `grant` is in normal form, and replaces one of the same rule. `record` is its event, which is
 * logged as soon as it holds.
 */
int grants_add(struct sandbox *sandbox, const struct grant *grant, struct record *record,
               struct error *error);

/* Returns how many connections that cut, or -ENOENT if it has no such grant. */
int grants_revoke(struct sandbox *sandbox, const char *rule, const struct actor *by,
                  struct error *error);

/*
 * Removes those that have run out, and those that `by` revoked with no daemon. Returns the next
 * end, or 0.
 */
uint64_t grants_tidy(struct sandbox *sandbox, const struct actor *by);
