/* The statements `secret` and `sign`. A policy names a secret, and never holds its value. */
#pragma once

#include "policy/policy.h"

#define POLICY_MAX_SECRETS 64 /* pairs of a name and a `header`, and so names */

/* Borrows from the policy. */
struct policy_secret {
    const char *name;
    const char *header; /* in lower case: one more that may carry it; or NULL */
    bool is_optional, admits_others;
    size_t rule;
};

/*
 * The statements that cover a host, and that each ceiling permits there. Those with the same name
 * and header are one, which admits others if any of them does. Returns their number.
 */
size_t policy_secrets_for(const struct policy *policy, const char *host,
                          struct policy_secret found[POLICY_MAX_SECRETS]);

/* Each name once. It is optional only if all its statements are. Returns their number. */
size_t policy_list_secrets(const struct policy *policy,
                           struct policy_secret found[POLICY_MAX_SECRETS]);

/* Fails, for the user, unless each ceiling permits every statement of that name. */
int policy_check_secret_ceiling(const struct policy *policy, const char *name, struct error *error);

/* A copy without the statements of these names, which then inspect nothing. It has no grants. */
struct policy *policy_without_secrets(const struct policy *policy, const struct strings *names);

bool policy_signs(const struct policy *policy, const char *host);

/* Fails, for the user, if the policy has a `sign` that there is no key for, or beyond a ceiling. */
int policy_check_signing(const struct policy *policy, bool has_key, struct error *error);
