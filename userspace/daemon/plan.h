/* Makes a sandbox of what daemon/attach.c has decided for it. For a task. */
#pragma once

#include "daemon/attach.h"
#include "daemon/prefetch.h"

/* What a sandbox is made from. It owns the first five. */
struct plan {
    struct sandbox_config config;
    struct sandbox_state state;
    struct shared_policy *policy;
    struct prefetch prefetch;
    struct supply *supply; /* or NULL, and the secrets are read once it runs */
    struct tables *tables;
    struct sandbox *last; /* the stopped sandbox of the same workload, locked; or NULL */
    const struct actor *by;
    bool keeps_rules; /* those of `last` */
    bool must_hold;   /* the workload runs already, so a full disk does not stop this */
};

void plan_clear(struct plan *plan);

/* Enforces the sandbox, which takes the place of `last`. Nothing changes when it fails. */
int plan_carry_out(struct plan *plan, struct attached *attached, struct error *error);

/* Stores it as a stopped one, for a workload that has not run yet. */
int plan_keep_for_first_start(struct plan *plan, struct attached *attached, struct error *error);
