/* Telling the daemon what the broker refused. A workload that floods it has to wait its turn. */
#pragma once

#include "cli/run/broker/caller.h"
#include "cli/run/broker/context.h"
#include "verdict.h"

struct refusal {
    enum reason reason;
    const char *socket; /* a path, @NAME, or a family */
    bool is_incidental;
};

/* In the supervisor, before it starts the broker. */
int refusals_open(struct error *error);

/* In the supervisor: whether the daemon's totals may lack a refusal that counts as a denial. */
bool refusals_have_unconfirmed(void);

/* Returns once the daemon has it, or is found not to answer. */
void refusals_report(const struct broker_context *context, const struct caller *caller,
                     const struct refusal *refusal);

/* Returns once every denial so far, the kernel's too, is in the events file. */
void refusals_flush(void);
