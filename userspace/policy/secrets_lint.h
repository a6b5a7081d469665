/* Faults and warnings about `secret` and `sign` that need the whole policy. */
#pragma once

#include "policy/internal.h"

/* Of a sealed policy. Reports each fault, and returns whether there was none. */
bool secrets_check(const struct policy *policy, const struct policy_reporter *reporter);

/* Takes the message. */
typedef void secrets_warner(const struct rule *rule, char *message, void *context);

void secrets_lint(const struct policy *policy, secrets_warner *warn, void *context);
