#include "policy/zones.h"

#include <string.h>

#include "base/alloc.h"
#include "policy/spans.h"

bool zones_leave_out(const struct rule *rule)
{
    return rule->action != ACTION_NONE && rule->action != ACTION_DENY &&
           rule->kind != RULE_INBOUND && !(rule->flags & (RULE_FLAG_ZONE | RULE_FLAG_SHARED));
}

static bool zones_are_used(const struct policy *policy)
{
    for (size_t i = 0; i < policy->rule_count; i++)
        if (policy->rules[i].zone)
            return true;
    return false;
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

static int compare_zones(const void *left, const void *right)
{
    const struct zone *a = left, *b = right;

    return (a->id > b->id) - (a->id < b->id);
}

void zones_seal(struct policy *policy)
{
    size_t kept = 0;

    for (size_t i = 0; i < policy->rule_count; i++) {
        const char *name = policy->rules[i].zone;
        const size_t count = policy->zone_count;

        if (name && (!count || strcmp(name, policy->zones[count - 1].name) != 0))
            APPEND(policy->zones, policy->zone_count,
                   (struct zone){spans_zone(&policy->rules[i]), name});
    }
    if (!policy->zones)
        return;
    qsort(policy->zones, policy->zone_count, sizeof(*policy->zones), compare_zones);
    for (size_t i = 1; i < policy->zone_count; i++)
        if (policy->zones[i].id != policy->zones[kept].id)
            policy->zones[++kept] = policy->zones[i];
    policy->zone_count = kept + 1;
}

bool policy_has_zones(const struct policy *policy)
{
    for (const struct policy *part = policy; part; part = policy_next_part(policy, part))
        if (part->zone_count)
            return true;
    return false;
}

const char *policy_zone_name(const struct policy *policy, uint64_t zone)
{
    for (const struct policy *part = policy; part; part = policy_next_part(policy, part)) {
        const struct zone *found = part->zones
                                       ? bsearch(&(struct zone){.id = zone}, part->zones,
                                                 part->zone_count, sizeof(*found), compare_zones)
                                       : NULL;

        if (found)
            return found->name;
    }
    return NULL;
}
