/* Changes what a sandbox was asked for. For a task. Nothing changes when one of these fails. */
#pragma once

#include "daemon/sandbox.h"
#include "events/record.h"

struct reloaded {
    char *difference; /* as policy_difference() gives it; the caller frees it */
    int cut;
};

/* The caller holds the sandbox, and has not locked it: a revoke need not wait for the compiler. */
int reload_policy(struct sandbox *sandbox, const struct api_reload *request, const struct actor *by,
                  struct reloaded *reloaded, struct error *error);

/* The caller has locked it. It stays enforced, with all its state. */
int reload_namespace(struct sandbox *sandbox, const struct api_move *request, struct error *error);
