#include "policy/trial.h"

#include "base/alloc.h"
#include "base/dns_name.h"
#include "policy/decide.h"
#include "policy/group.h"
#include "policy/spans.h"

static struct port_span span_at(const struct portmap *ports, uint32_t point)
{
    const struct port_span *span = portmap_find(ports, point);

    return span ? *span : (struct port_span){.action = ACTION_NONE};
}

/* What one part of the policy says by itself. */
static struct port_span span_in(const struct policy *part, const struct policy_target *target,
                                uint32_t point)
{
    struct prefix prefix = {.bits = ADDRESS_BITS};
    struct ports_question question = {.name = target->name,
                                      .is_host = target->is_host,
                                      .point = &point,
                                      .in_hosts = target->in_hosts};

    if (target->address) {
        prefix.address = *target->address;
        question.prefix = &prefix;
    }

    CLEANUP(portmap_clear) struct portmap ports = decide_ports(part, &question);

    return span_at(&ports, point);
}

struct ask_search {
    uint32_t point;
    const struct rule *found;
};

static void find_ask(const struct rule *rule, void *context)
{
    struct ask_search *search = context;
    const struct port_span *span =
        portmap_find(rule->group ? &rule->group->firsts : &rule->ports, search->point);

    if (span && rule->action == ACTION_ASK && !rule_is_fallback(rule) && !search->found)
        search->found = rule + span->rule;
}

/* An `ask` rule holds back the lookup too, whatever address it would give. */
static size_t overruling_ask(const struct policy *policy, const char *name, uint32_t point,
                             struct policy_decision own)
{
    struct ask_search search = {.point = point};

    if (own.reason == REASON_ASK && !rule_is_fallback(&policy->rules[own.rule]))
        return own.rule;
    if (name && !decide_lookup(policy, name).allowed)
        name_index_visit(&policy->names, NULL, name, find_ask, &search);
    return search.found ? (size_t)(search.found - policy->rules) : POLICY_NO_RULE;
}

static enum obstacle span_obstacle(const struct port_span *span, const struct attempt *attempt)
{
    const uint64_t zone = span->conditions.zone;

    if (span->action == ACTION_DENY)
        return OBSTACLE_CAPS;
    if (span->action != ACTION_ALLOW || !conditions_admit(&span->conditions, attempt->wire))
        return OBSTACLE_CEILING;
    if (zone == ZONE_CONFLICT || (zone && attempt->zone && zone != attempt->zone))
        return OBSTACLE_ZONE;
    return OBSTACLE_NONE;
}

/* What would still stop the attempt at this point if the policy itself opened `span` there. */
static struct hint try_under_ceilings(const struct policy *policy, const struct attempt *attempt,
                                      uint32_t point, struct port_span span)
{
    const char *name = attempt->target.name;
    size_t first = policy_rule_count(policy);

    for (const struct policy *part = policy->ceiling; part; part = part->ceiling) {
        const struct policy_decision limit = decide_point(part, &attempt->target, point);
        const struct port_span allowed = span_in(part, &attempt->target, point);

        if (limit.reason == REASON_DENY_RULE)
            return hint_blocked_by(OBSTACLE_CEILING, first + limit.rule);
        if (!limit.allowed || (name && !decide_lookup(part, name).allowed))
            return hint_blocked_by(OBSTACLE_CEILING, POLICY_NO_RULE);
        span = conditions_intersection(&span, &allowed);
        first += policy_rule_count(part);
    }
    if (name && !policy_name_is_in_zone(policy->ceiling, name, attempt->zone))
        return hint_blocked_by(OBSTACLE_ZONE, POLICY_NO_RULE);
    return hint_blocked_by(span_obstacle(&span, attempt), POLICY_NO_RULE);
}

struct hint trial_with_rule(const struct policy *policy, const struct attempt *attempt,
                            uint32_t point, const struct rule *rule)
{
    const struct policy_decision own = decide_point(policy, &attempt->target, point);
    CLEANUP(portmap_clear) struct portmap ports = {0};

    if (own.reason == REASON_DENY_RULE)
        return hint_blocked_by(OBSTACLE_DENY_RULE, own.rule);
    spans_append(rule, &ports);

    const struct port_span added = span_at(&ports, point);
    const struct port_span present = span_in(policy, &attempt->target, point);
    const struct hint hint =
        try_under_ceilings(policy, attempt, point, conditions_union(&present, &added));
    const size_t ask = overruling_ask(policy, attempt->target.name, point, own);

    return hint.obstacle == OBSTACLE_CEILING || ask == POLICY_NO_RULE
               ? hint
               : hint_blocked_by(OBSTACLE_ASK_RULE, ask);
}

bool trial_passes_as_is(const struct policy *policy, const struct attempt *attempt, uint32_t point)
{
    const char *name = attempt->target.name;
    const struct port_span span = span_in(policy, &attempt->target, point);

    if (span.action != ACTION_ALLOW ||
        (name && (!decide_lookup(policy, name).allowed ||
                  !policy_name_is_in_zone(policy, name, attempt->zone))))
        return false;
    return !try_under_ceilings(policy, attempt, point, span).obstacle;
}

void trial_choose_zone(const struct policy *policy, const struct attempt *attempt,
                       const struct rule *like, struct rule *rule)
{
    const char *zone = attempt->zone ? policy_zone_name(policy, attempt->zone) : NULL;

    if (!policy->zone_count)
        return;
    if (!attempt->zone && like)
        zone = like->zone;
    rule->flags |= zone ? RULE_FLAG_ZONE : RULE_FLAG_SHARED;
    rule->zone = zone ? xstrdup(zone) : NULL;
}

const struct rule *trial_lookup_rule(const struct policy *policy, const char *name)
{
    size_t number = decide_lookup(policy, name).rule;

    if (number == POLICY_NO_RULE)
        return NULL;

    const struct policy *part = policy_part_with(policy, &number);

    return part->rules[number].action == ACTION_DENY ? NULL : &part->rules[number];
}

static bool is_likely_private(const struct policy *policy, const char *name)
{
    for (const struct policy *part = policy; part; part = part->ceiling) {
        const struct rule *rule = trial_lookup_rule(part, name);

        if (rule && rule->flags & RULE_FLAG_PRIVATE && rule_is_plain_name(rule))
            return true;
    }
    return dns_name_is_site_local(name);
}

struct rule trial_name_rule(const struct policy *policy, const struct attempt *attempt)
{
    const struct policy_target *target = &attempt->target;
    const struct rule *like = trial_lookup_rule(policy, target->name);
    struct rule rule = {.action = ACTION_ALLOW,
                        .kind = RULE_NAME,
                        .name = xstrdup(target->name),
                        .scope = SCOPE_SELF};

    if (target->address
            ? !target->in_hosts && policy_guard(target->address, target->is_host) != ADDRESS_PUBLIC
            : is_likely_private(policy, target->name))
        rule.flags |= RULE_FLAG_PRIVATE;

    /* A name that has a cap must not lose it at a new port or address. */
    if (like && like->flags & RULE_FLAG_UPLOAD) {
        rule.flags |= RULE_FLAG_UPLOAD;
        rule.upload = like->upload;
    }
    trial_choose_zone(policy, attempt, like, &rule);
    return rule;
}
