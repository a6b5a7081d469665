/* What `check` and `explain` share: loading a policy and saying what is wrong with it. */
#pragma once

#include "base/json.h"
#include "policy/policy.h"

/* Appends to the array `list`, or prints on standard error when it is NULL. */
struct policy_reporter policy_report_to(json_t *list);

/* With `as_json`, a bad policy prints {"valid": false, "errors": [...]} on standard output. */
int policy_report_load(const struct policy_sources *sources, bool as_json, struct policy **policy);

/* Reports, in the same way, a policy that is too large for the kernel. */
int policy_report_size(const struct policy *policy, bool as_json);

/* {"text": ..., "origin": ...} */
json_t *policy_report_rule(const struct policy *policy, size_t rule);

void policy_report_print(const json_t *report);

/* The warnings of `check`, as on this host. With no reporter they go to standard error. */
void policy_report_warnings(const struct policy *policy, const struct policy_reporter *reporter);
