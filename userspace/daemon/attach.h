/* Starts sandboxes. For a task. Nothing changes when one of these fails. */
#pragma once

#include "daemon/sandbox.h"
#include "events/record.h"

/* Starts zeroed. */
struct attached {
    struct sandbox *sandbox; /* locked */
    int cut;                 /* how many open connections were ended; negative if none can tell */
    struct strings warnings;
};

void attached_clear(struct attached *attached);

/* If its workload has run before, the sandbox inherits from that start. */
int attach_sandbox(struct tables *tables, const struct api_attach *request, const struct actor *by,
                   struct attached *attached, struct error *error);

void attach_relabel(struct sandbox_config *config, const struct api_relabel *identity);

/* As attach_sandbox(), with the config and the policy of `last`, which the caller has locked. */
int attach_again(struct sandbox *last, const struct api_resume *request, struct attached *attached,
                 struct error *error);
