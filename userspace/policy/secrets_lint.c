#include "policy/secrets_lint.h"

#include "policy/secrets_internal.h"
#include "policy/suffix.h"

static const char *find_fault(const struct rule *rule, const struct rule *excess)
{
    if (rule == excess)
        return "the policy has more secrets than the limit of 64, where each 'header' counts as one";
    if (rule->secret && suffix_may_reach_strangers(rule))
        return "anyone can get a name under this wildcard, and would be sent the key; list the names that need it";
    return NULL;
}

bool secrets_check(const struct policy *policy, const struct policy_reporter *reporter)
{
    const struct rule *excess = secrets_find_excess(policy);
    bool is_valid = true;

    for (size_t i = 0; i < policy->keyed.count; i++) {
        const struct rule *rule = &policy->rules[policy->keyed.rules[i]];
        const struct policy_diagnostic fault = {.file = policy->sources[rule->source],
                                                .line = rule->line,
                                                .column = rule->column,
                                                .text = rule->text,
                                                .message = find_fault(rule, excess)};

        if (fault.message)
            reporter->report(&fault, reporter->context);
        is_valid &= !fault.message;
    }
    return is_valid;
}
