/* A hint is a narrow rule for the attempt, tried out beside the policy's own and its ceilings'. */
#include "policy/hint.h"

#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/dns_name.h"
#include "policy/decide.h"
#include "policy/group.h"
#include "policy/spans.h"
#include "policy/syntax.h"
#include "policy/trial.h"

/* So that a hint stays a line, and costs little, for a name with thousands of ports. */
#define MAX_SPANS 32

#define HTTPS_POINT PORT_POINT(IPPROTO_TCP, HTTPS_PORT)

static const struct hint no_hint = {.rule = POLICY_NO_RULE};

/* Stands for the unknown address of a name that is likely on a private network. */
static const struct address some_private = {.bytes = {[10] = 0xff, 0xff, 10, 251, 252, 253}};

const char *hint_obstacle_name(enum obstacle obstacle)
{
    static const char *const names[OBSTACLE_COUNT] = {
        [OBSTACLE_DENY_RULE] = "deny-rule", [OBSTACLE_CEILING] = "ceiling",
        [OBSTACLE_ASK_RULE] = "ask-rule",   [OBSTACLE_ZONE] = "zone",
        [OBSTACLE_CAPS] = "caps",           [OBSTACLE_METADATA] = "metadata",
        [OBSTACLE_NO_LOOKUP] = "no-lookup", [OBSTACLE_PROXY] = "proxy",
    };

    return names[obstacle];
}

void hint_clear(struct hint *hint)
{
    free(TAKE_PTR(hint->suggestion));
}

bool hint_is_plain_name(const char *name)
{
    CLEANUP(rule_clear) struct rule rule = {0};
    struct scanner scanner;

    if (!name || !dns_name_is_plain(name) || syntax_is_numeric(name) || rule_verb(name) ||
        dns_name_stem(name, "in-addr.arpa") || dns_name_stem(name, "ip6.arpa"))
        return false;
    scanner_start(&scanner, name);
    return syntax_name(&scanner, name, name, &rule) == 0;
}

bool hint_is_proxy(const char *name, uint16_t port)
{
    /* 8080 and 8888 are as often plain web servers. */
    if (port == 8080 || port == 8888)
        return name && strstr(name, "proxy");
    return port == 1080 || port == 3128 || port == 8118 || port == 9050;
}

static bool lists_proxy(const struct rule *rule, const char *name)
{
    for (size_t i = 0; i < rule->ports.count; i++) {
        const struct port_span *span = &rule->ports.spans[i];

        if (span->first == span->last && span->first >> 16 == IPPROTO_TCP &&
            hint_is_proxy(name, (uint16_t)span->first))
            return true;
    }
    return false;
}

/* The rule as a person would write it: a name with the default port alone needs no ports. */
static struct hint suggest(const struct attempt *attempt, struct rule *rule)
{
    if (lists_proxy(rule, attempt->target.name))
        return hint_blocked_by(OBSTACLE_PROXY, POLICY_NO_RULE);
    if (rule->kind == RULE_NAME && !(rule->flags & RULE_FLAGS_WIRE) && rule->ports.count == 1 &&
        rule->ports.spans[0].first == HTTPS_POINT && rule->ports.spans[0].last == HTTPS_POINT)
        portmap_clear(&rule->ports);
    rule_format(rule);
    return (struct hint){.suggestion = xstrdup(rule->text + strlen("allow ")),
                         .rule = POLICY_NO_RULE};
}

/* Makes the rule shared if the zone that it took over from the name's other rules is in the way. */
static struct hint try_name_rule(const struct policy *policy, const struct attempt *attempt,
                                 uint32_t point, struct rule *rule)
{
    struct hint hint = trial_with_rule(policy, attempt, point, rule);
    struct attempt at_private = *attempt;

    if (hint.obstacle == OBSTACLE_ZONE && rule->zone) {
        free(TAKE_PTR(rule->zone));
        rule->flags ^= RULE_FLAG_ZONE | RULE_FLAG_SHARED;
        hint = trial_with_rule(policy, attempt, point, rule);
    }
    if (!hint.obstacle || attempt->target.address || !(rule->flags & RULE_FLAG_PRIVATE))
        return hint;
    at_private.target.address = &some_private;
    return trial_with_rule(policy, &at_private, point, rule).obstacle ? hint : no_hint;
}

static void add_attempted_port(const struct attempt *attempt, struct rule *rule)
{
    const uint32_t point = PORT_POINT(attempt->protocol, attempt->port);

    if (attempt->protocol == IPPROTO_TCP || attempt->protocol == IPPROTO_UDP)
        portmap_append(&rule->ports, point, point, ACTION_ALLOW);
    else if (attempt->protocol == IPPROTO_ICMP || attempt->protocol == IPPROTO_ICMPV6)
        syntax_add_protocol(rule, IPPROTO_ICMP);
    else /* The language has no word for any other protocol. */
        portmap_append(&rule->ports, 0, PORT_POINT_LAST, ACTION_ALLOW);
}

static struct hint hint_address(const struct policy *policy, const struct attempt *attempt)
{
    const uint32_t point = PORT_POINT(attempt->protocol, attempt->port);
    CLEANUP(rule_clear)
    struct rule rule = {.action = ACTION_ALLOW,
                        .kind = RULE_PREFIX,
                        .prefix = {*attempt->target.address, ADDRESS_BITS}};
    struct attempt nameless = *attempt;

    nameless.target.name = NULL;
    add_attempted_port(attempt, &rule);
    trial_choose_zone(policy, attempt, NULL, &rule);

    /* A lookup brings the denials of its name to the address. */
    struct hint hint = trial_with_rule(policy, &nameless, point, &rule);
    if (!hint.obstacle && attempt->target.name)
        hint = trial_with_rule(policy, attempt, point, &rule);
    return hint.obstacle || trial_passes_as_is(policy, &nameless, point) ? hint
                                                                         : suggest(attempt, &rule);
}

/* A plain rule would admit every request, where all that a request rule lacks is `private`. */
static struct hint keep_narrow(const struct policy *policy, const struct attempt *attempt,
                               struct rule *rule)
{
    const struct policy_target public = {.name = attempt->target.name};
    struct policy_decision decision =
        decide_point(policy, &public, PORT_POINT(attempt->protocol, attempt->port));
    const struct policy *part = decision.allowed ? policy_part_with(policy, &decision.rule) : NULL;
    const struct request_pattern *like = part ? part->rules[decision.rule].request : NULL;

    if (like && rule->flags & RULE_FLAG_PRIVATE &&
        (!attempt->wire || attempt->wire == (like->is_tls ? WIRE_TLS : WIRE_HTTP))) {
        rule->request = request_pattern_copy(like, NULL);
        rule->flags &= ~RULE_FLAGS_WIRE;
    }
    return suggest(attempt, rule);
}

static struct hint hint_connection(const struct policy *policy, const struct attempt *attempt)
{
    const uint32_t point = PORT_POINT(attempt->protocol, attempt->port);
    CLEANUP(rule_clear) struct rule rule = trial_name_rule(policy, attempt);

    if (trial_passes_as_is(policy, attempt, point))
        return no_hint;
    add_attempted_port(attempt, &rule);
    rule_expect_wire(&rule, attempt->wire);

    /* An unchecked rule would open the port to every other site at the same address. */
    if (attempt->is_checked && attempt->wire == WIRE_HTTP && attempt->port != HTTP_PORT)
        rule.flags |= RULE_FLAG_HTTP;

    struct hint hint = try_name_rule(policy, attempt, point, &rule);

    /* The ceiling may know that this port speaks the other of the two. */
    if (hint.obstacle == OBSTACLE_CEILING && !attempt->wire && attempt->protocol == IPPROTO_TCP) {
        rule.flags |= RULE_FLAG_TLS | RULE_FLAG_HTTP;
        hint = try_name_rule(policy, attempt, point, &rule);
    }
    return hint.obstacle ? hint : keep_narrow(policy, attempt, &rule);
}

/* Whether the rule admits all that `ports` does, in every form. */
static bool admits_as_much(const struct rule *rule, const struct portmap *ports)
{
    CLEANUP(portmap_clear) struct portmap own = {0};

    spans_append(rule, &own);
    for (size_t i = 0; i < ports->count; i++)
        for (size_t k = 0; k < own.count; k++)
            for (enum form form = 0; form < FORM_COUNT; form++)
                if (own.spans[k].first <= ports->spans[i].last &&
                    own.spans[k].last >= ports->spans[i].first &&
                    ports->spans[i].conditions.until_ns[form] &&
                    !own.spans[k].conditions.until_ns[form])
                    return false;
    return true;
}

struct port_search {
    enum action action;
    struct portmap ports;
};

static void gather_ports(const struct rule *rule, void *context)
{
    struct port_search *search = context;

    for (size_t i = 0; rule->action == search->action && i < group_size(rule); i++) {
        const struct rule plain = {
            .action = ACTION_ALLOW,
            .kind = RULE_NAME,
            .ports = {rule[i].ports.spans, MIN(rule[i].ports.count, MAX_SPANS)},
            .flags = rule[i].flags & RULE_FLAGS_WIRE};

        if (search->ports.count >= MAX_SPANS)
            return;
        spans_append(&plain, &search->ports);
    }
}

/* Gives `rule` the ports of the name's rules, and the strictest name check that all of them pass.
 */
static void copy_name_ports(const struct policy *part, enum action action, struct rule *rule)
{
    static const unsigned checks[] = {0, RULE_FLAG_TLS, RULE_FLAG_HTTP,
                                      RULE_FLAG_TLS | RULE_FLAG_HTTP, RULE_FLAG_OPAQUE};
    struct port_search search = {.action = action};

    name_index_visit(&part->names, part->grants ? &part->grants->names : NULL, rule->name,
                     gather_ports, &search);
    name_index_visit(&part->sites.implied_names,
                     part->grants ? &part->grants->sites.implied_names : NULL, rule->name,
                     gather_ports, &search);

    CLEANUP(portmap_clear) struct portmap ports = search.ports;

    for (size_t i = 0; i < ports.count; i++)
        portmap_append(&rule->ports, ports.spans[i].first, ports.spans[i].last, ACTION_ALLOW);
    portmap_join(&rule->ports);
    for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
        rule->flags = (rule->flags & ~RULE_FLAGS_WIRE) | checks[i];
        if (admits_as_much(rule, &ports))
            return;
    }
}

/* All that `@internet` opens is more than one name needs, so TCP alone will do if it has that. */
static void copy_internet_ports(const struct rule *from, struct rule *rule)
{
    for (size_t i = 0; i < from->ports.count && rule->ports.count < MAX_SPANS; i++) {
        const struct port_span *span = &from->ports.spans[i];

        if (span->first <= TCP_LAST && span->last >= TCP_FIRST)
            portmap_append(&rule->ports, MAX(span->first, TCP_FIRST), MIN(span->last, TCP_LAST),
                           ACTION_ALLOW);
    }
    if (!rule->ports.count)
        portmap_append_all(&rule->ports, &from->ports);
}

/* Suggests the rule if it opens any of its ports. */
static struct hint try_ports(const struct policy *policy, const struct attempt *attempt,
                             struct rule *rule)
{
    struct hint first = no_hint;

    for (size_t i = 0; i < rule->ports.count; i++) {
        const struct port_span *span = &rule->ports.spans[i];
        const uint32_t points[] = {HTTPS_POINT, span->last, span->first};

        for (size_t k = 0; k < ARRAY_SIZE(points); k++) {
            if (points[k] < span->first || points[k] > span->last)
                continue;

            const struct hint hint = try_name_rule(policy, attempt, points[k], rule);

            if (!hint.obstacle)
                return trial_passes_as_is(policy, attempt, points[k]) ? no_hint
                                                                      : suggest(attempt, rule);
            first = first.obstacle ? first : hint;
        }
    }
    return first;
}

/* With the ports that one part of the policy has for the name. No hint if it has none. */
static struct hint try_ports_of(const struct policy *policy, const struct attempt *attempt,
                                const struct policy *part)
{
    const struct rule *like = trial_lookup_rule(part, attempt->target.name);
    CLEANUP(rule_clear) struct rule rule = trial_name_rule(policy, attempt);

    if (like && like->name)
        copy_name_ports(part, like->request ? ACTION_ALLOW : like->action, &rule);
    else if (like)
        copy_internet_ports(like, &rule);
    return try_ports(policy, attempt, &rule);
}

static uint16_t usual_port(const char *asked)
{
    static const struct {
        const char *prefix;
        uint16_t port;
    } services[] = {{"_http.", HTTP_PORT},  {"_mongodb.", 27017}, {"_ldap.", 389},
                    {"_kerberos.", 88},     {"_imaps.", 993},     {"_submission.", 587},
                    {"_xmpp-client.", 5222}};

    for (size_t i = 0; i < ARRAY_SIZE(services); i++)
        if (strncmp(asked, services[i].prefix, strlen(services[i].prefix)) == 0)
            return services[i].port;
    return HTTPS_PORT;
}

/* A lookup shows no port. The name's own rules are the best guess, and a ceiling's the last. */
static struct hint hint_lookup(const struct policy *policy, const struct attempt *attempt,
                               const char *asked)
{
    struct attempt usual = *attempt;

    if (trial_lookup_rule(policy, attempt->target.name))
        return try_ports_of(policy, attempt, policy);
    usual.protocol = IPPROTO_TCP;
    usual.port = usual_port(asked);

    const struct hint hint = hint_connection(policy, &usual);

    for (const struct policy *part = policy->ceiling; part && hint.obstacle == OBSTACLE_CEILING;
         part = part->ceiling) {
        const struct hint within = try_ports_of(policy, attempt, part);

        if (within.suggestion)
            return within;
    }
    return hint;
}

static bool name_rules_know(uint8_t protocol)
{
    return !protocol || protocol == IPPROTO_TCP || protocol == IPPROTO_UDP ||
           protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6;
}

struct hint hint_for(const struct policy *policy, const struct attempt *given)
{
    const bool has_ports = given->protocol == IPPROTO_TCP || given->protocol == IPPROTO_UDP;
    const char *asked = given->target.name;
    struct attempt attempt = *given;
    struct policy_target *target = &attempt.target;

    if (has_ports && (!attempt.port || attempt.port == DNS_PORT))
        return no_hint;
    target->name = asked ? policy_strip_srv_prefix(asked) : NULL;

    /* Where the relay reads TCP, no rule opens QUIC, and `opaque` would undo the request rules. */
    if ((attempt.protocol == IPPROTO_UDP || attempt.wire == WIRE_NAMELESS) &&
        policy_inspects(policy, target, attempt.port))
        return no_hint;
    if (attempt.needs_address_rule || !name_rules_know(attempt.protocol) ||
        !hint_is_plain_name(target->name))
        return attempt.protocol && target->address ? hint_address(policy, &attempt) : no_hint;
    if (target->address && policy_guard(target->address, target->is_host) == ADDRESS_METADATA &&
        !decide_point(policy, target, PORT_POINT(attempt.protocol, attempt.port)).allowed)
        return hint_blocked_by(OBSTACLE_METADATA, POLICY_NO_RULE);

    if (!attempt.protocol || target->name != asked) {
        const struct policy_decision lookup = decide_lookup(policy, asked);

        if (lookup.reason == REASON_DENY_RULE)
            return hint_blocked_by(OBSTACLE_DENY_RULE, lookup.rule);
    }
    return attempt.protocol ? hint_connection(policy, &attempt)
                            : hint_lookup(policy, &attempt, asked);
}
