/*
 * Makes a workload's git present a secret's placeholder. Git reads no token from the environment,
 * and what the user's own credential helpers hold would be refused as a foreign credential.
 */
#pragma once

#include "model/config.h"
#include "policy/policy.h"

/* Not GIT_CONFIG_COUNT: some agents drop variables named *KEY*, and git then refuses to start. */
#define GIT_CREDENTIALS_VARIABLE "GIT_CONFIG_PARAMETERS"

/* Its value, after `existing`, which may be NULL. NULL if there is nothing to add. */
char *git_credentials_parameters(const char *existing, const struct policy *policy,
                                 const struct secret_bindings *bindings);
