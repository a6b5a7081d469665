#include "policy/grant.h"

#include <string.h>

#include "base/alloc.h"
#include "policy/options.h"
#include "policy/syntax.h"
#include "policy/text.h"
#include "policy/zones.h"

#define SOURCE "grant"
#define VERB "allow "

static int parse(const char *text, struct rule *rule, struct error *error)
{
    struct scanner scanner;
    struct word first;

    if (strpbrk(text, "\r\n"))
        return error_set(error, -EINVAL, "a grant is one rule, on one line");
    scanner_start(&scanner, text);
    if (scanner_word(&scanner, &first) == 0 && rule_verb(first.text) != ACTION_NONE)
        return error_set(error, -EINVAL,
                         "give the text after the word 'allow', like 'example.com tcp 443'");
    scanner_start(&scanner, text);
    scanner_at_end(&scanner);
    if (rule_parse(&scanner, ACTION_ALLOW, rule) == 0)
        return 0;

    AUTO_FREE char *fault = policy_text_escape(scanner.fault.text, strlen(scanner.fault.text));
    return error_set(error, -EINVAL, "bad rule: %s", fault);
}

int grant_normalize(const char *text, char **normal, struct error *error)
{
    CLEANUP(rule_clear) struct rule rule = {0};
    const int result = parse(text, &rule, error);

    if (result == 0)
        *normal = xstrdup(rule.text + strlen(VERB));
    return result;
}

/* The decision on the rule's destination if any of its ports could pass, and else a refusal. */
static struct policy_decision best_decision(const struct policy *policy, const struct rule *rule,
                                            struct host_test host)
{
    const struct address *address = rule->name ? NULL : &rule->prefix.address;
    const struct policy_target target = {rule->name, address,
                                         address && host.is_host(host.context, address)};
    struct policy_decision decision = {0};

    for (size_t i = 0; i < 2 * rule->ports.count; i++) {
        const struct port_span *span = &rule->ports.spans[i / 2];
        const uint32_t point = i % 2 ? span->last : span->first;

        decision = policy_decide(policy, &target, (uint8_t)(point >> 16), (uint16_t)point);
        if (!decision.beyond_ceiling && decision.reason != REASON_DENY_RULE)
            break;
    }
    return decision;
}

/* A rule for one destination and single ports is checked. A wider one may be of use in part. */
static bool is_narrow(const struct rule *rule)
{
    for (size_t i = 0; i < rule->ports.count; i++)
        if (rule->ports.spans[i].last - rule->ports.spans[i].first > 1)
            return false;
    return rule_is_plain_name(rule) ||
           (rule->kind == RULE_PREFIX && rule->prefix.bits == ADDRESS_BITS);
}

int grant_check(const struct policy *policy, const char *text, struct host_test host,
                struct error *error)
{
    CLEANUP(rule_clear) struct rule rule = {0};
    const int result = parse(text, &rule, error);

    if (result < 0)
        return result;
    if (policy->zone_count && zones_leave_out(&rule))
        return error_set(error, -EINVAL,
                         "the policy has zones, so the rule needs 'zone NAME' or 'shared'");
    if (!is_narrow(&rule))
        return 0;

    const struct policy_decision decision = best_decision(policy, &rule, host);
    if (decision.beyond_ceiling)
        return error_set(error, -EPERM, "'%s' is beyond the sandbox's ceiling", text);
    if (decision.reason != REASON_DENY_RULE)
        return 0;

    AUTO_FREE char *denial = policy_rule_text(policy, decision.rule);
    AUTO_FREE char *origin = policy_rule_origin(policy, decision.rule);
    return error_set(error, -EPERM, "no grant beats '%s' (%s)", denial, origin);
}

char *grant_for_approval(const struct policy *policy, size_t ask_rule, const char *name)
{
    const struct rule *rule = &policy->rules[ask_rule];
    AUTO_FREE char *ports = syntax_format_ports(&rule->ports);
    char options[OPTIONS_TEXT_SIZE];

    options_format(rule, options);
    return xasprintf("%s%s%s", name, ports, options);
}

static int add_grant(struct policy *policy, const struct policy_grant *grant, struct error *error)
{
    CLEANUP(rule_clear) struct rule rule = {.until_ns = grant->until_ns};

    if (!grant->until_ns)
        return error_set(error, -EINVAL, "a grant needs an end");
    if (parse(grant->rule, &rule, error) < 0)
        return -EINVAL;
    if (!policy->grants) {
        policy->grants = xcalloc(1, sizeof(*policy->grants));
        APPEND(policy->grants->sources, policy->grants->source_count, xstrdup(SOURCE));
    }
    rule.line = (uint32_t)policy->grants->rule_count + 1;
    if (policy->zone_count && zones_leave_out(&rule))
        rule.flags |= RULE_FLAG_ZONELESS;
    APPEND(policy->grants->rules, policy->grants->rule_count, TAKE(rule, (struct rule){0}));
    return 0;
}

int policy_with_grants(const struct policy *base, const struct policy_grant *grants, size_t count,
                       struct policy **out, struct error *error)
{
    CLEANUP(policy_freep) struct policy *granted = xcalloc(1, sizeof(*granted));

    *granted = *base;
    granted->is_borrowed = true;
    granted->grants = NULL;
    for (size_t i = 0; i < count; i++)
        if (add_grant(granted, &grants[i], error) < 0)
            return -EINVAL;
    if (granted->grants)
        policy_seal(granted->grants);
    *out = TAKE_PTR(granted);
    return 0;
}
