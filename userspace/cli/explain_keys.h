/* What `explain` says of the secrets and the signature that a request would get. */
#pragma once

#include <jansson.h>

#include "policy/query.h"

void explain_keys_print(const struct policy *policy, const struct policy_explanation *result);
void explain_keys_add(json_t *report, const struct policy *policy,
                      const struct policy_explanation *result);
