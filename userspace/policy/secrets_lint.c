#include "policy/secrets_lint.h"

#include <netinet/in.h>
#include <string.h>

#include "base/alloc.h"
#include "policy/group.h"
#include "policy/guard.h"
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

struct finding {
    bool is_opened;
    const struct rule *opener; /* of a TCP port that is not inspected */
    uint16_t port;
};

struct search {
    const struct policy *policy;
    struct finding *findings; /* one for each rule */
    const struct rule *from;  /* whose names are being matched */
    char *name;               /* one of those */
    struct portmap ports[2];  /* of the hosts that refuse foreign keys, public and then private */
};

static void search_clear(struct search *search)
{
    free(search->findings);
    portmap_clear(&search->ports[false]);
    portmap_clear(&search->ports[true]);
}

static bool refuses_others(const struct rule *keyed)
{
    return keyed->secret && !(keyed->flags & RULE_FLAG_OTHERS);
}

static void note_port(struct search *search, const struct rule *keyed, uint16_t port,
                      bool is_private)
{
    struct portmap *ports = &search->ports[is_private];

    portmap_append(ports, TCP_FIRST + port, TCP_FIRST + port, ACTION_ALLOW);
    ports->spans[ports->count - 1].rule = (uint32_t)(keyed - search->policy->rules);
}

static void try_port(struct search *search, const struct rule *keyed, const struct rule *rule,
                     uint16_t port)
{
    struct finding *finding = &search->findings[keyed - search->policy->rules];
    const struct policy_target target = {.name = search->name};
    const struct policy_decision decision =
        policy_decide(search->policy, &target, IPPROTO_TCP, port);

    if (!decision.allowed && decision.reason != REASON_ASK)
        return;
    finding->is_opened = true;
    if (!refuses_others(keyed))
        return;
    note_port(search, keyed, port, false);
    if (rule->flags & RULE_FLAG_PRIVATE)
        note_port(search, keyed, port, true);
    if (!finding->opener && !policy_inspects(search->policy, &target, port)) {
        finding->opener = rule;
        finding->port = port;
    }
}

/* Of a range, its ends and the port of HTTPS are tried. */
static void try_rule(struct search *search, const struct rule *keyed, const struct rule *rule)
{
    for (size_t i = 0; rule->action != ACTION_DENY && i < rule->ports.count; i++) {
        const struct port_span *span = &rule->ports.spans[i];

        if (span->first < TCP_FIRST || span->last > TCP_LAST)
            continue;
        if (span->first < TCP_FIRST + HTTPS_PORT && TCP_FIRST + HTTPS_PORT < span->last)
            try_port(search, keyed, rule, HTTPS_PORT);
        try_port(search, keyed, rule, (uint16_t)span->last);
        if (span->first != span->last)
            try_port(search, keyed, rule, (uint16_t)span->first);
    }
}

static void try_match(const struct rule *match, void *context)
{
    struct search *search = context;

    if (search->from->kind == RULE_NAME)
        try_rule(search, match, search->from);
    for (size_t i = 0; match->kind == RULE_NAME && i < group_size(match); i++)
        try_rule(search, search->from, match + i);
}

/* Either of the two may be the narrower, so each kind of rule is matched against the other. */
static void search_from(struct search *search, const struct rule *rule)
{
    const struct policy *policy = search->policy;
    const bool is_keyed = rule->kind == RULE_SECRET || rule->kind == RULE_SIGN;

    if (!is_keyed && (rule->kind != RULE_NAME || rule->action == ACTION_DENY))
        return;

    AUTO_FREE char *name = rule_sample_name(rule);

    search->from = rule;
    search->name = name;
    if (!is_keyed) {
        name_index_visit(&policy->secret_hosts, &policy->signed_hosts, name, try_match, search);
        return;
    }
    name_index_visit(&policy->names, &policy->sites.implied_names, name, try_match, search);
    if (policy->classes[RULE_INTERNET].count && policy_decide_lookup(policy, name).allowed) {
        search->findings[rule - policy->rules].is_opened = true;
        if (refuses_others(rule))
            note_port(search, rule, HTTPS_PORT, false);
    }
}

/* A preset's optional secret is there in case it applies, and its user cannot remove it. */
static bool is_offered(const struct policy *policy, const struct rule *keyed)
{
    return keyed->flags & RULE_FLAG_OPTIONAL &&
           strncmp(policy->sources[keyed->source], "preset:", strlen("preset:")) == 0;
}

static char *lint_keyed(const struct policy *policy, const struct rule *keyed,
                        const struct finding *finding)
{
    AUTO_FREE char *host = rule_destination(keyed);

    if (finding->opener)
        return xasprintf(
            "'%.300s' (%s:%u) opens port %u with no inspection, so someone else's key can be used there; add 'deny %s tcp %u', or if it speaks HTTPS give that rule 'tls'",
            finding->opener->text, policy->sources[finding->opener->source], finding->opener->line,
            finding->port, host, finding->port);
    if (is_offered(policy, keyed))
        return NULL;
    if (!secrets_fit_ceilings(policy, keyed))
        return xstrdup(
            "the ceiling has no statement that covers this one; remove it, or have it added to the ceiling");
    if (!finding->is_opened)
        return xasprintf("this opens nothing, and no rule opens %s; add a rule that allows it",
                         host);
    return NULL;
}

static bool ceilings_open_addresses(const struct policy *policy)
{
    while (policy && policy->opens_addresses)
        policy = policy->ceiling;
    return !policy;
}

static bool opens_public(const struct rule *rule)
{
    return rule->kind == RULE_INTERNET ||
           (rule->kind == RULE_PREFIX &&
            guard_find(&rule->prefix, false).address_class == ADDRESS_PUBLIC);
}

static char *lint_address_rule(const struct search *search, const struct rule *rule)
{
    if (rule->kind > RULE_PREFIX || rule->action != ACTION_ALLOW)
        return NULL;

    const struct portmap *ports = &search->ports[!opens_public(rule)];

    for (size_t i = 0; i < ports->count; i++) {
        const struct rule *keyed = &search->policy->rules[ports->spans[i].rule];

        if (portmap_overlaps(&rule->ports, &(struct portmap){&ports->spans[i], 1}))
            return xasprintf(
                "this opens addresses to a client that gives no name, which could use someone else's key in spite of '%.300s' (%s:%u); allow the servers by name in its place",
                keyed->text, search->policy->sources[keyed->source], keyed->line);
    }
    return NULL;
}

void secrets_lint(const struct policy *policy, secrets_warner *warn, void *context)
{
    if (!policy->keyed.count)
        return;

    CLEANUP(search_clear)
    struct search search = {policy,
                            .findings = xcalloc(policy->rule_count, sizeof(struct finding))};
    char *message = NULL;

    for (size_t i = 0; i < policy->rule_count; i++)
        search_from(&search, &policy->rules[i]);
    for (size_t i = 0; i < policy->sites.implied_count; i++)
        search_from(&search, &policy->sites.implied[i]);
    portmap_join_firsts(&search.ports[false]);
    portmap_join_firsts(&search.ports[true]);

    /* Once, since a list of addresses may be long. */
    for (size_t i = 0; i < policy->rule_count && !message && ceilings_open_addresses(policy); i++)
        if ((message = lint_address_rule(&search, &policy->rules[i])))
            warn(&policy->rules[i], message, context);
    for (size_t i = 0; i < policy->keyed.count; i++) {
        const uint32_t rule = policy->keyed.rules[i];

        if ((message = lint_keyed(policy, &policy->rules[rule], &search.findings[rule])))
            warn(&policy->rules[rule], message, context);
    }
}
