/* The warnings that are about request rules alone. */
#pragma once

#include "policy/internal.h"

/* A warning for the caller to free, or NULL. */
char *lint_request(const struct policy *policy, const struct rule *rule);

/* Whether one request that the rule allows is seen to pass, which is cheap. */
bool lint_request_plainly_applies(const struct policy *policy, const struct rule *rule);
