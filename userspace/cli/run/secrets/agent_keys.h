/* Where a coding agent has its own idea of its key: a stored login, an approval, or a gateway. */
#pragma once

#include "cli/run/hidden.h"
#include "cli/run/secrets/secrets.h"

/*
 * The statement that Claude Code's preset lacks, if the caller has a subscription and has told it
 * not to use the key in the environment. Otherwise NULL.
 */
const char *agent_keys_extra_statement(const struct job *job, const struct policy *policy);

/* Carries an approval over to the placeholder, and tells the user what will not work, and why. */
void agent_keys_prepare(const struct run_secrets *secrets, const struct job *job,
                        const struct hidden *hidden);

/* For init: covers each stored key that is a secret's value with a copy that has the placeholder.
 */
int agent_keys_mount(const struct run_secrets *secrets, const struct job *job, struct error *error);
