/* Where a coding agent has its own idea of its key: a stored login, an approval, or a gateway. */
#pragma once

#include "cli/run/hidden.h"
#include "cli/run/secrets/secrets.h"

/*
 * Carries an approval over to the placeholder, and tells the user what will not work, and why. Adds
 * to `anchored` the files that agent_keys_mount() is to cover.
 */
void agent_keys_prepare(const struct run_secrets *secrets, const struct job *job,
                        const struct hidden *hidden, struct strings *anchored);

/* For init: covers each stored key that is a secret's value with a copy that has the placeholder.
 */
int agent_keys_mount(const struct run_secrets *secrets, const struct job *job, struct error *error);
