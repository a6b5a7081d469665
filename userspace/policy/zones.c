#include "policy/zones.h"

#include <string.h>

#include "base/alloc.h"
#include "policy/options.h"

bool zones_leave_out(const struct rule *rule)
{
    return rule->action != ACTION_DENY && rule->kind != RULE_INBOUND && rule->kind != RULE_QUIET &&
           !(rule->flags & (RULE_FLAG_ZONE | RULE_FLAG_SHARED));
}

bool zones_are_used(const struct policy *policy)
{
    for (size_t i = 0; i < policy->rule_count; i++)
        if (policy->rules[i].zone && !policy->rules[i].until_ns)
            return true;
    return false;
}

void zones_inherit(struct rule *rule, const struct rule *from)
{
    if (!from || !zones_leave_out(rule))
        return;
    rule->flags |= from->flags;
    rule->zone = from->zone ? xstrdup(from->zone) : NULL;
    rule_format(rule);
}

bool zones_check(const struct policy *policy, const struct policy_reporter *reporter)
{
    const bool used = zones_are_used(policy);
    const char *reported = NULL;

    for (size_t i = 0; used && i < policy->rule_count; i++) {
        const struct rule *rule = &policy->rules[i];
        const char *source = policy->sources[rule->source];
        const bool in_preset = strncmp(source, "preset:", strlen("preset:")) == 0;

        if (!zones_leave_out(rule) || (in_preset && source == reported))
            continue;
        reported = source;
        reporter->report(
            &(struct policy_diagnostic){
                .file = source,
                .line = rule->line,
                .column = rule->column,
                .text = rule->text,
                .message =
                    in_preset
                        ? "the policy has zones, so this preset needs one too; bring it in with 'use NAME zone ZONE' or 'use NAME shared'"
                        : "the policy has zones, so this rule needs one too; add 'zone NAME', or 'shared' if every zone may use it",
            },
            reporter->context);
    }
    return !reported;
}

bool policy_has_zones(const struct policy *policy)
{
    return policy->has_zones;
}

const char *policy_zone_name(const struct policy *policy, uint64_t zone)
{
    for (; policy; policy = policy->ceiling)
        for (size_t i = 0; i < policy->rule_count; i++)
            if (policy->rules[i].zone && options_zone_id(policy->rules[i].zone) == zone)
                return policy->rules[i].zone;
    return NULL;
}
