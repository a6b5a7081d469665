/* Prepares a pod whose requests are inspected: its containers get placeholders, and trust. */
#pragma once

#include "platform/webhook/admission.h"
#include "policy/policy.h"

webhook_step webhook_inspect;

/* The same with what that asks the API server for. `secrets` is an array of Secrets, or NULL. */
int webhook_inspect_under(const struct webhook_admission *admission, const struct policy *policy,
                          const json_t *secrets, struct error *error);
