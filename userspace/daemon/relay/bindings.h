/* Which of a policy's secrets a sandbox has. That is settled at its start. For a task. */
#pragma once

#include "daemon/relay/supply.h"

/* Checks what a request says of secrets, against the policy that came with it. */
int bindings_check(const struct api_attach *request, const struct policy *policy,
                   struct error *error);

/*
 * Completes the config's secrets, and reads their first values into `supply`. `last` is the config
 * of the workload's last start, or NULL.
 */
int bindings_make(struct sandbox_config *config, const struct sandbox_config *last,
                  const struct policy *policy, const struct api_secrets *values,
                  struct supply *supply, struct strings *warnings, struct error *error);

/* Replaces the policy with one that lacks the optional secrets which the sandbox cannot use. */
int bindings_fit_policy(const struct sandbox_config *config, struct shared_policy **shared,
                        struct error *error);
