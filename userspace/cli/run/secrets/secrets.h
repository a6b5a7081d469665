/* The secrets of a `run`: their values go to the daemon, and their placeholders to the command. */
#pragma once

#include "base/secret_source.h"
#include "cli/run/job.h"
#include "cli/run/secrets/source_command.h"
#include "cli/run/secrets/source_file.h"

struct run_secret {
    char *name;
    char *value, *placeholder;    /* as at the start */
    struct secret_source *source; /* NULL for a variable */

    struct secret_caller caller;
    struct source_file file;       /* for one kind of source */
    struct source_command command; /* for the other */
    char **environment;            /* the command's, up to a NULL */
};

/* Starts zeroed. */
struct run_secrets {
    struct run_secret *items; /* which never move */
    size_t count;
    struct policy *policy;
};

/* Before sudo: lists in the request each secret of the policy that may have a value. */
int run_secrets_choose(struct job *job, const struct policy *policy, struct error *error);

/*
 * Puts placeholders in place of the variables' values in this process's own arguments and
 * environment, which sudo logs and the sandbox's init shows.
 */
void run_secrets_mask_process(const struct job *job);

/*
 * As root: reads each value as the caller, and puts it into the request and its placeholder into
 * the command's environment. -ECANCELED once `cancel` is readable.
 */
int run_secrets_open(struct run_secrets *secrets, struct job *job, int cancel, struct error *error);

/* Replaces each value in `text` by its placeholder. Returns whether there was one. */
bool run_secrets_mask(const struct run_secrets *secrets, char *text);

/* NULL if it has no value. */
const struct run_secret *run_secrets_find(const struct run_secrets *secrets, const char *name);

void run_secrets_clear(struct run_secrets *secrets);
