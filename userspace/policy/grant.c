#include "policy/grant.h"

#include <string.h>

#include "base/alloc.h"
#include "base/dns_name.h"
#include "policy/bypass.h"
#include "policy/options.h"
#include "policy/spans.h"
#include "policy/syntax.h"
#include "policy/text.h"
#include "policy/veto.h"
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

static bool has_only_dns_ports(const struct rule *rule)
{
    for (size_t i = 0; i < rule->ports.count; i++)
        if (rule->ports.spans[i].first != rule->ports.spans[i].last ||
            (uint16_t)rule->ports.spans[i].first != DNS_PORT)
            return false;
    return true;
}

static int check_zone(const struct policy *policy, const struct rule *rule, uint64_t entered,
                      struct error *error)
{
    if (policy->zone_count && zones_leave_out(rule))
        return error_set(error, -EINVAL,
                         "the policy has zones, so the rule needs 'zone NAME' or 'shared'");
    if (entered && rule->zone && spans_zone(rule) != entered)
        return error_set(error, -EPERM,
                         "the sandbox has entered the zone '%s', so the zone '%s' is closed to it",
                         policy_zone_name(policy, entered) ?: "of an earlier policy", rule->zone);
    return 0;
}

static int check_vetoes(const struct policy *policy, const struct rule *rule, struct host_test host,
                        struct error *error)
{
    const struct veto veto =
        veto_find(&(struct veto_search){policy, host, 0}, rule,
                  rule_is_plain_name(rule) && dns_name_is_site_local(rule->name));

    if (!veto.is_found)
        return 0;
    if (veto.denial == POLICY_NO_RULE)
        return error_set(error, -EPERM, "'%.400s' is beyond the sandbox's ceiling",
                         rule->text + strlen(VERB));

    AUTO_FREE char *denial = policy_rule_text(policy, veto.denial);
    AUTO_FREE char *origin = policy_rule_origin(policy, veto.denial);
    return error_set(error, -EPERM, "no grant beats '%.400s' (%s)", denial, origin);
}

int grant_check(const struct policy *policy, const char *text, struct host_test host, uint64_t zone,
                struct error *error)
{
    CLEANUP(rule_clear) struct rule rule = {0};
    const int result = parse(text, &rule, error) ?: check_zone(policy, &rule, zone, error);

    if (result < 0)
        return result;
    if (!rule.name && rule.kind != RULE_INTERNET && has_only_dns_ports(&rule))
        return error_set(
            error, -EINVAL,
            "port 53 always goes to egressctl's resolver, so this would open nothing; grant the names");
    return check_vetoes(policy, &rule, host, error) ?: bypass_check_grants(policy, &rule, error);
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
    if (bypass_check_grants(granted, NULL, error) < 0)
        return -EPERM;
    *out = TAKE_PTR(granted);
    return 0;
}
