#include "policy/widening.h"

#include <string.h>

#include "policy/cover.h"
#include "policy/group.h"
#include "policy/guard.h"
#include "policy/inbound.h"
#include "policy/secrets_internal.h"

/* Once this many rules were tried in vain, a change counts as widening, which is the safe answer.
 */
#define MAX_TRIES 10000000

#define LAX_SECRET_FLAGS (RULE_FLAG_OPTIONAL | RULE_FLAG_OTHERS)

struct search {
    size_t tries;
    const struct rule *rule;
    bool (*fits)(const struct rule *wider, const struct rule *rule);
    bool found;
};

/* A narrower prefix can open a guarded range, or an address of the host's, that a wide one left. */
static bool covers_addresses(const struct rule *wider, const struct rule *rule)
{
    const struct guarding guarding = guard_find(&rule->prefix, rule->prefix.bits == ADDRESS_BITS);

    return prefix_contains(&wider->prefix, &rule->prefix) &&
           (rule->action == ACTION_DENY || guarding.address_class == ADDRESS_PUBLIC ||
            wider->prefix.bits >= guarding.opening_bits);
}

static void offer(const struct rule *wider, void *context)
{
    struct search *search = context;
    const struct rule *rule = search->rule;

    if (search->found || (rule->kind == RULE_NAME && !rule_covers_names(wider, rule)) ||
        (rule->kind == RULE_PREFIX && !covers_addresses(wider, rule)))
        return;

    /* A cover lists the rule's first port, so none comes before the first rule that does. */
    const struct port_span *span = portmap_find(
        wider->group ? &wider->group->firsts : &wider->ports, rule->ports.spans[0].first);

    for (size_t i = span ? span->rule : SIZE_MAX; i < group_size(wider) && !search->found; i++) {
        search->found = search->fits(&wider[i], rule);
        if (!search->found && ++search->tries > MAX_TRIES)
            return;
    }
}

/* Whether the policy has a rule for all the destinations of `rule`, and that `fits`. */
static bool has_cover(const struct policy *policy, const struct rule *rule,
                      bool (*fits)(const struct rule *wider, const struct rule *rule),
                      size_t *tries)
{
    struct search search = {.tries = *tries, .rule = rule, .fits = fits};

    if (rule->kind == RULE_NAME) {
        name_index_visit_like(&policy->names, NULL, rule, offer, &search);
    } else if (rule->kind == RULE_PREFIX) {
        for (const struct prefix_node *node = prefix_set_find(&policy->prefixes, &rule->prefix);
             node; node = node->parent)
            offer(&policy->rules[node->value], &search);
    } else {
        for (size_t i = 0; i < policy->classes[rule->kind].count; i++)
            offer(&policy->rules[policy->classes[rule->kind].rules[i]], &search);
    }
    *tries = search.tries;
    return search.found;
}

/* Of two rules for the same ports or requests. */
static bool has_same_meter(const struct rule *a, const struct rule *b)
{
    if (a->request || b->request)
        return a->request && b->request && a->request->meter == b->request->meter;
    return rule_same_destination(a, b);
}

static bool options_allow_as_much(const struct rule *wider, const struct rule *rule)
{
    const unsigned different = wider->flags ^ rule->flags;

    if (different & rule->flags & RULE_FLAG_PRIVATE)
        return false;
    if (different & (RULE_FLAG_SHARED | RULE_FLAG_ZONE) ||
        (rule->zone && strcmp(rule->zone, wider->zone) != 0))
        return false;
    return !(wider->flags & RULE_FLAG_UPLOAD) ||
           (rule->flags & RULE_FLAG_UPLOAD && rule->upload <= wider->upload &&
            has_same_meter(wider, rule));
}

static bool allows_as_much(const struct rule *wider, const struct rule *rule)
{
    return wider->action == ACTION_ALLOW && portmap_covers(&wider->ports, &rule->ports) &&
           (!((wider->flags ^ rule->flags) & RULE_FLAGS_WIRE) || wider->flags & RULE_FLAG_OPAQUE) &&
           options_allow_as_much(wider, rule);
}

static bool holds_back_as_much(const struct rule *wider, const struct rule *rule)
{
    return (wider->action == ACTION_DENY ||
            (wider->action == rule->action && !rule_is_fallback(wider))) &&
           portmap_covers(&wider->ports, &rule->ports);
}

static bool limits_as_much(const struct rule *kept, const struct rule *rule)
{
    const unsigned limits = rule->flags & (RULE_FLAG_UPLOAD | RULE_FLAG_ZONE);

    return kept->action == ACTION_ALLOW && rule_same_destination(kept, rule) &&
           (!rule->request || !(limits & RULE_FLAG_UPLOAD) || has_same_meter(kept, rule)) &&
           portmap_covers(&kept->ports, &rule->ports) && (kept->flags & limits) == limits &&
           (!(limits & RULE_FLAG_UPLOAD) || kept->upload <= rule->upload) &&
           (!rule->zone || strcmp(kept->zone, rule->zone) == 0);
}

static bool denies(const struct rule *wider, const struct rule *rule)
{
    return wider->action == ACTION_DENY && portmap_covers(&wider->ports, &rule->ports);
}

static bool removing_request_widens(const struct policy *after, const struct rule *rule,
                                    size_t *tries)
{
    struct port_span span;
    const struct rule named = rule_as_name_rule(rule, &span);

    if (rule->action != ACTION_ALLOW) {
        if (cover_by_request_rule(after, rule, ACTION_DENY, NULL) ||
            has_cover(after, &named, denies, tries))
            return false;
        if (rule->action == ACTION_DENY || !cover_by_request_rule(after, rule, ACTION_ASK, NULL))
            return true;
    }
    return rule->flags & (RULE_FLAG_UPLOAD | RULE_FLAG_ZONE) &&
           !cover_by_request_rule(after, rule, ACTION_ALLOW, limits_as_much);
}

static void offer_inspect(const struct rule *wider, void *context)
{
    struct search *search = context;

    search->found |= rule_covers_names(wider, search->rule);
}

static bool is_still_inspected(const struct policy *after, const struct rule *rule)
{
    struct search search = {.rule = rule};

    name_index_visit_like(&after->inspected, NULL, rule, offer_inspect, &search);
    return search.found;
}

static bool is_about_destinations(const struct rule *rule)
{
    return rule->kind <= RULE_NAME;
}

static bool adding_widens(const struct policy *before, const struct rule *rule, size_t *tries)
{
    if (rule->request && rule->action == ACTION_ASK)
        return cover_ask_opens_more(before, rule, options_allow_as_much);
    if (rule->request)
        return rule->action == ACTION_ALLOW &&
               !cover_by_request_rule(before, rule, ACTION_ALLOW, options_allow_as_much) &&
               !cover_by_plain_rule(before, rule, options_allow_as_much);
    if (rule->kind == RULE_SECRET || rule->kind == RULE_SIGN)
        return !secrets_cover(before, rule, rule->flags & LAX_SECRET_FLAGS, 0);
    if (rule->kind == RULE_INBOUND)
        return rule->action == ACTION_ALLOW && !prefix_set_find(&before->peers, &rule->prefix);
    return is_about_destinations(rule) && rule->action == ACTION_ALLOW &&
           !has_cover(before, rule, allows_as_much, tries);
}

static bool removing_widens(const struct policy *after, const struct rule *rule, size_t *tries)
{
    if (rule->request)
        return removing_request_widens(after, rule, tries);
    /* Without it the workload would get the real value, or could use someone else's. */
    if (rule->kind == RULE_SECRET)
        return !secrets_cover(after, rule, 0, ~rule->flags & LAX_SECRET_FLAGS);
    if (rule->kind == RULE_INSPECT)
        return !is_still_inspected(after, rule);
    if (rule->kind == RULE_INBOUND)
        return rule->action == ACTION_DENY || after->inbound.count == 0;
    if (!is_about_destinations(rule) || rule_is_fallback(rule))
        return false;
    if (rule->action != ACTION_ALLOW)
        return !has_cover(after, rule, holds_back_as_much, tries);

    /* Its cap or zone may have bound what another rule allows too, in any file. */
    return rule->flags & (RULE_FLAG_UPLOAD | RULE_FLAG_ZONE) &&
           !has_cover(after, rule, limits_as_much, tries);
}

/* Both have their rules in the order of their texts. */
bool policy_allows_more(const struct policy *before, const struct policy *after)
{
    size_t old = 0, next = 0, tries = 0;

    while (old < before->rule_count || next < after->rule_count) {
        const int order = old == before->rule_count ? 1
                          : next == after->rule_count
                              ? -1
                              : strcmp(before->rules[old].text, after->rules[next].text);

        if (order < 0 && removing_widens(after, &before->rules[old], &tries))
            return true;
        if (order > 0 && adding_widens(before, &after->rules[next], &tries))
            return true;
        old += order <= 0;
        next += order >= 0;
    }
    return false;
}
