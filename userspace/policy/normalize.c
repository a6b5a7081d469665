#include "policy/normalize.h"

#include <string.h>

#include "base/alloc.h"
#include "policy/policy.h"

static void keep_message(const struct policy_diagnostic *diagnostic, void *error)
{
    error_set(error, -EINVAL, "%s", diagnostic->message);
}

int policy_normalize_allow(const char *text, char **normal, struct error *error)
{
    const struct policy_sources sources = {.rules = &(struct policy_option){ACTION_ALLOW, text},
                                           .rule_count = 1};
    const struct policy_reporter reporter = {keep_message, error};
    CLEANUP(policy_freep) struct policy *policy = NULL;
    const int result = policy_load_reporting(&sources, "/", &reporter, &policy);

    if (result < 0)
        return result;
    if (policy_rule_count(policy) != 1)
        return error_set(error, -EINVAL, "it is not one rule");

    AUTO_FREE char *rule = policy_rule_text(policy, 0);

    *normal = xstrdup(rule + strlen("allow "));
    return 0;
}
