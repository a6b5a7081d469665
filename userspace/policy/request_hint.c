/* The hint for a request is a rule for its method and its path alone. */
#include <string.h>

#include "base/alloc.h"
#include "policy/internal.h"
#include "policy/options.h"
#include "policy/request.h"
#include "policy/trial.h"
#include "policy/url_text.h"

/* These mean nothing to a shell, or in a rule. */
#define HARMLESS_PUNCTUATION "/-._~+,=:@"

static const struct hint no_hint = {.rule = POLICY_NO_RULE};

/* Whether the text is a rule, and by itself allows the request. */
static bool rule_allows(const char *text, const struct policy_request *request)
{
    CLEANUP(policy_freep) struct policy *alone = xcalloc(1, sizeof(*alone));
    struct scanner scanner;

    APPEND(alone->rules, alone->rule_count, (struct rule){0});
    scanner_start(&scanner, text);
    if (rule_parse(&scanner, ACTION_ALLOW, alone->rules) < 0)
        return false;
    policy_seal(alone);
    return policy_decide_request(alone, request).decision.allowed;
}

/* The caller frees it. */
static char *rule_for(const struct policy_request *request, const char *verb, const char *options)
{
    const size_t length = strcspn(request->path, "?");
    AUTO_FREE char *path = xcalloc(length + 1, URL_ESCAPE_LENGTH);

    url_encode(request->path, length, HARMLESS_PUNCTUATION, path);

    AUTO_FREE struct request_pattern *pattern = request_pattern_new(verb, path);

    pattern->port = request->port;
    pattern->is_tls = request->is_tls;

    AUTO_FREE char *text = request_pattern_format(pattern, request->target.name);

    return xasprintf("%s%s", text, options);
}

static struct hint suggest(const struct policy_request *request, const struct rule *like)
{
    const char *method = request->method;
    const bool is_harmless = *method && !method[strspn(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_")];
    const char *const verbs[] = {is_harmless ? method : "write", "write"};
    char options[OPTIONS_TEXT_SIZE];

    options_format(like, options);
    for (size_t i = 0; i < ARRAY_SIZE(verbs) && *request->path == '/'; i++) {
        AUTO_FREE char *text = rule_for(request, verbs[i], options);

        if (rule_allows(text, request))
            return (struct hint){.suggestion = TAKE_PTR(text), .rule = POLICY_NO_RULE};
    }
    return no_hint;
}

static bool is_closed_zone(uint64_t zone, uint64_t entered)
{
    return zone == ZONE_CONFLICT || (zone && entered && zone != entered);
}

/* What the ceilings say, which no rule of the policy's own changes. */
static struct hint ceiling_obstacle(const struct policy *policy,
                                    const struct policy_request *request, uint64_t zone)
{
    if (!policy->ceiling)
        return no_hint;

    const struct request_decision limit = policy_decide_request(policy->ceiling, request);

    if (limit.decision.reason == REASON_DENY_RULE)
        return hint_blocked_by(OBSTACLE_CEILING, policy_rule_count(policy) + limit.decision.rule);
    if (!limit.decision.allowed)
        return hint_blocked_by(OBSTACLE_CEILING, POLICY_NO_RULE);
    return is_closed_zone(limit.zone, zone) ? hint_blocked_by(OBSTACLE_ZONE, POLICY_NO_RULE)
                                            : no_hint;
}

static struct hint find_obstacle(const struct policy *policy, const struct attempt *attempt,
                                 const struct policy_request *request,
                                 struct policy_decision decision)
{
    const struct policy_target *target = &request->target;

    if (decision.reason == REASON_DENY_RULE && decision.rule < policy_rule_count(policy))
        return hint_blocked_by(OBSTACLE_DENY_RULE, decision.rule);
    if (decision.reason == REASON_UPLOAD_CAP)
        return hint_blocked_by(OBSTACLE_CAPS, POLICY_NO_RULE);
    if (target->address && policy_guard(target->address, target->is_host) == ADDRESS_METADATA)
        return hint_blocked_by(OBSTACLE_METADATA, POLICY_NO_RULE);

    const struct hint limit = ceiling_obstacle(policy, request, attempt->zone);

    if (limit.obstacle)
        return limit;
    if (decision.reason == REASON_ASK && !rule_is_fallback(&policy->rules[decision.rule]))
        return hint_blocked_by(OBSTACLE_ASK_RULE, decision.rule);
    return hint_is_proxy(target->name, request->port)
               ? hint_blocked_by(OBSTACLE_PROXY, POLICY_NO_RULE)
               : no_hint;
}

struct hint hint_for_request(const struct policy *policy, const struct policy_request *request,
                             uint64_t zone)
{
    const struct request_decision now = policy_decide_request(policy, request);
    const struct attempt attempt = {
        .target = request->target, .protocol = IPPROTO_TCP, .port = request->port, .zone = zone};

    if (now.decision.allowed)
        return is_closed_zone(now.zone, zone) ? hint_blocked_by(OBSTACLE_ZONE, POLICY_NO_RULE)
                                              : no_hint;

    const struct hint obstacle = find_obstacle(policy, &attempt, request, now.decision);

    if (obstacle.obstacle || now.is_in_doubt || !hint_is_plain_name(request->target.name) ||
        request->port == DNS_PORT)
        return obstacle;

    CLEANUP(rule_clear) struct rule like = trial_name_rule(policy, &attempt);

    return suggest(request, &like);
}
