#include "policy/read_only.h"

#include "base/alloc.h"
#include "policy/spans.h"
#include "policy/verbs.h"

/* Takes the pattern. */
static void add(struct policy *policy, const struct rule *like, struct request_pattern *pattern)
{
    struct rule rule = rule_copy(like);

    portmap_clear(&rule.ports);
    free(TAKE(rule.request, pattern));
    rule.kind = RULE_REQUEST;
    rule.flags &= ~RULE_FLAGS_WIRE;
    rule_format(&rule);
    APPEND(policy->rules, policy->rule_count, rule);
}

/* A port where the rule checks no name may speak anything. */
static void add_port(struct policy *policy, const struct rule *rule, uint32_t point)
{
    for (enum wire wire = WIRE_TLS; wire <= WIRE_HTTP; wire++) {
        if (!spans_admit(rule, point, wire) || spans_admit(rule, point, WIRE_NAMELESS))
            continue;

        struct request_pattern *pattern = request_pattern_new("read", EVERY_PATH, NULL);

        pattern->port = (uint16_t)point;
        pattern->is_tls = wire == WIRE_TLS;
        add(policy, rule, pattern);
    }
}

static void add_reading_verbs(struct policy *policy, const struct rule *rule)
{
    const struct request_pattern *pattern = rule->request;

    if (pattern->classes & VERB_READ || verbs_has_method(pattern->verbs, "GET", false))
        add(policy, rule, request_pattern_copy(pattern, "read"));
    else if (pattern->classes & VERB_FETCH)
        add(policy, rule, request_pattern_copy(pattern, "fetch"));
    if (pattern->classes & VERB_QUERY)
        add(policy, rule, request_pattern_copy(pattern, "query"));
}

void read_only_add(struct policy *policy, const struct rule *rule)
{
    static const uint32_t usual[] = {TCP_FIRST + HTTP_PORT, TCP_FIRST + HTTPS_PORT,
                                     TCP_FIRST + HTTPS_ALT_PORT};

    if (rule->request)
        add_reading_verbs(policy, rule);

    /* A URL has one port, so of a range only the usual ones are taken. */
    for (size_t i = 0; rule->kind == RULE_NAME && i < rule->ports.count; i++) {
        const struct port_span *span = &rule->ports.spans[i];

        if (span->first == span->last)
            add_port(policy, rule, span->first);
        for (size_t k = 0; span->first != span->last && k < ARRAY_SIZE(usual); k++)
            if (span->first <= usual[k] && usual[k] <= span->last)
                add_port(policy, rule, usual[k]);
    }
}
