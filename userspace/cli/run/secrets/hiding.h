/* What the workload may not read or change, so that the sources of its secrets stay the caller's.
 */
#pragma once

#include "cli/run/hidden.h"
#include "cli/run/protect.h"
#include "cli/run/secrets/secrets.h"

/* Starts zeroed. */
struct secret_files {
    struct source_file *items;
    size_t count;
};

/* Adds to `hidden` and `protected`, and lists the files that hold a value. */
int hiding_plan(struct run_secrets *secrets, const struct job *job, struct secret_files *files,
                struct hidden *hidden, struct protected *protected, struct error *error);

void secret_files_clear(struct secret_files *files);
