/* A policy's decisions: its own, less what any of its ceilings does not allow. */
#include <string.h>

#include "policy/decide.h"

void decide_lower(struct policy_decision *decision, struct policy_decision limit, size_t first_rule)
{
    if (limit.allowed)
        return;
    if (limit.reason == REASON_ASK)
        limit = (struct policy_decision){false, REASON_NO_RULE, POLICY_NO_RULE, false};
    if (limit.rule != POLICY_NO_RULE)
        limit.rule += first_rule;
    if (decision->allowed || decision->reason == REASON_ASK ||
        (limit.reason == REASON_DENY_RULE && decision->reason != REASON_DENY_RULE))
        *decision = limit;
    decision->beyond_ceiling = true;
}

struct portmap policy_ports_for(const struct policy *policy, struct ports_question *question)
{
    struct portmap ports = decide_ports(policy, question);

    for (const struct policy *part = policy->ceiling; part; part = part->ceiling) {
        CLEANUP(portmap_clear) struct portmap own = ports;
        CLEANUP(portmap_clear) struct portmap limit = decide_ports(part, question);

        ports = portmap_limit(&own, &limit);
    }
    return ports;
}

static struct portmap target_ports(const struct policy *policy, const struct policy_target *target,
                                   const uint32_t *point)
{
    struct ports_question question = {.name = target->name,
                                      .is_host = target->is_host,
                                      .point = point,
                                      .in_hosts = target->in_hosts};
    struct prefix prefix = {.bits = ADDRESS_BITS};

    if (target->address) {
        prefix.address = *target->address;
        question.prefix = &prefix;
    }
    return policy_ports_for(policy, &question);
}

struct policy_decision policy_decide(const struct policy *policy,
                                     const struct policy_target *target, uint8_t protocol,
                                     uint16_t port)
{
    const uint32_t point = PORT_POINT(protocol, port);
    struct policy_decision decision = decide_point(policy, target, point);
    size_t first_rule = 0;

    for (const struct policy *part = policy; part->ceiling; part = part->ceiling) {
        first_rule += policy_rule_count(part);
        decide_lower(&decision, decide_point(part->ceiling, target, point), first_rule);
    }

    /* One may ask for TLS where the other asks for HTTP. */
    if (decision.allowed && policy->ceiling) {
        CLEANUP(portmap_clear) struct portmap ports = target_ports(policy, target, &point);

        if (portmap_action(&ports, point) != ACTION_ALLOW)
            return (struct policy_decision){false, REASON_NO_RULE, POLICY_NO_RULE, true};
    }
    return decision;
}

struct policy_decision policy_decide_lookup(const struct policy *policy, const char *name)
{
    struct policy_decision decision = decide_lookup(policy, name);
    size_t first_rule = 0;

    for (const struct policy *part = policy; part->ceiling; part = part->ceiling) {
        first_rule += policy_rule_count(part);
        decide_lower(&decision, decide_lookup(part->ceiling, name), first_rule);
    }
    return decision;
}

static bool list_names(const struct policy *policy, const struct rule *rules, size_t count,
                       size_t limit, struct strings *names)
{
    for (size_t i = 0; i < count; i++) {
        const struct rule *rule = &rules[i];

        if (rule->kind != RULE_NAME || rule->action != ACTION_ALLOW ||
            !rule_spells_name(rule, rule->name) ||
            !policy_decide_lookup(policy, rule->name).allowed)
            continue;
        if (names->count == limit)
            return false;
        strings_add(names, rule->name);
    }
    return true;
}

bool policy_list_plain_names(const struct policy *policy, size_t limit, struct strings *names)
{
    for (const struct policy *part = policy; part; part = policy_next_part(policy, part))
        if (!list_names(policy, part->rules, part->rule_count, limit, names) ||
            !list_names(policy, part->sites.implied, part->sites.implied_count, limit, names))
            return false;
    return true;
}

bool policy_name_is_in_zone(const struct policy *policy, const char *name, uint64_t entered)
{
    for (; entered && policy && policy_has_zones(policy); policy = policy->ceiling)
        if (!decide_zone(policy, name, entered))
            return false;
    return true;
}

struct portmap policy_ports(const struct policy *policy, const struct policy_target *target)
{
    return target_ports(policy, target, NULL);
}
