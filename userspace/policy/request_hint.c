/* The hint for a request is a rule for its verb and its path alone, and its branches or its tool.
 */
#include <string.h>

#include "base/alloc.h"
#include "policy/git_path.h"
#include "policy/internal.h"
#include "policy/options.h"
#include "policy/request.h"
#include "policy/trial.h"
#include "policy/url_text.h"
#include "policy/verbs_names.h"

/* These mean nothing to a shell, or in a rule. */
#define HARMLESS_PUNCTUATION "/-._~+,=:@"

/* Each costs a decision. */
#define MAX_SORTED_REFS 64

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

/* No suggestion unless the rule does allow the request. `names` may be NULL. */
static struct hint try_rule(const struct policy_request *request, const char *verb,
                            const char *names, const struct rule *like)
{
    const unsigned classes = verbs_classes(verb);
    size_t length = strcspn(request->path, "?");
    char options[OPTIONS_TEXT_SIZE];

    if (classes & VERBS_GIT)
        length = git_path_parse(request->path, length).repository_length ?: 1;

    AUTO_FREE char *path = xcalloc(length + 1, URL_ESCAPE_LENGTH);

    url_encode(request->path, length, HARMLESS_PUNCTUATION, path);

    AUTO_FREE struct request_pattern *pattern = request_pattern_new(verb, path, names);

    pattern->port = request->port;
    pattern->is_tls = request->is_tls;
    options_format(like, options);

    AUTO_FREE char *url = request_pattern_format(pattern, request->target.name);
    AUTO_FREE char *text = xasprintf("%s%s", url, options);

    return (struct hint){.suggestion = rule_allows(text, request) ? TAKE_PTR(text) : NULL,
                         .rule = POLICY_NO_RULE};
}

/* NULL if some ref is no branch to create or move, or `branch` would not admit the push. The caller
 * frees it. */
static char *list_branches(const struct request_content *content)
{
    char *list = NULL;

    for (size_t i = 0; i < content->ref_count; i++) {
        const char *branch = verbs_names_branch(content->refs[i].name);
        AUTO_FREE char *before = TAKE_PTR(list);

        if (!branch || content->refs[i].is_deletion || content->has_push_options)
            return NULL;

        AUTO_FREE char *name = verbs_names_escape(branch);

        list = xasprintf("%s%s%s", before ?: "", before ? "," : "", name);
        if (strlen(list) >= VERBS_NAMES_MAX) {
            free(list);
            return xstrdup("*");
        }
    }
    return list;
}

/* Names only the refs that do not pass already. */
static struct hint suggest_push(const struct policy *policy, struct policy_request request,
                                const struct rule *like)
{
    const struct request_content *all = request.content;
    AUTO_FREE struct ref_update *refs = xcalloc(all->ref_count, sizeof(*refs));
    struct request_content one = *all, refused = *all;

    one.ref_count = 1;
    refused.refs = refs;
    refused.ref_count = 0;
    request.content = &one;
    for (size_t i = 0; i < all->ref_count; i++) {
        one.refs = &all->refs[i];
        if (all->ref_count > MAX_SORTED_REFS ||
            !policy_decide_request(policy, &request).decision.allowed)
            refs[refused.ref_count++] = all->refs[i];
    }
    request.content = &refused;

    AUTO_FREE char *branches = list_branches(&refused);

    return try_rule(&request, "push", branches, like);
}

static struct hint suggest_verb(const struct policy *policy, const struct policy_request *request,
                                const char *verb, const struct rule *like)
{
    const struct request_content *content = request->content;
    const unsigned classes = verbs_classes(verb);

    if (classes == VERB_PUSH && content && content->ref_count)
        return suggest_push(policy, *request, like);

    AUTO_FREE char *tool =
        classes == VERB_CALL && content && content->tool ? verbs_names_escape(content->tool) : NULL;

    return try_rule(request, verb, tool, like);
}

static struct hint suggest(const struct policy *policy, const struct policy_request *request,
                           const char *verb, const struct rule *like)
{
    const char *method = request->method;
    const bool is_harmless = *method && !method[strspn(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_")] &&
                             !verbs_is_keyword(method);
    struct hint hint = no_hint;

    if (*request->path != '/')
        return hint;
    if (verb)
        hint = suggest_verb(policy, request, verb, like);

    /* A method would admit every branch or tool, and the workload chooses their names. */
    if (verb && verbs_classes(verb) & (VERB_PUSH | VERB_CALL))
        return hint;
    if (!hint.suggestion && is_harmless)
        hint = try_rule(request, method, NULL, like);
    return hint.suggestion ? hint : try_rule(request, "write", NULL, like);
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

    struct policy_request unapproved = *request;

    unapproved.is_approved = false;

    const struct request_decision limit = policy_decide_request(policy->ceiling, &unapproved);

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

    struct hint hint = find_obstacle(policy, &attempt, request, now.decision);

    if ((hint.obstacle && hint.obstacle != OBSTACLE_ASK_RULE) || now.is_in_doubt ||
        !hint_is_plain_name(request->target.name) || request->port == DNS_PORT)
        return hint;

    CLEANUP(rule_clear) struct rule like = trial_name_rule(policy, &attempt);

    hint.suggestion = suggest(policy, request, now.verb, &like).suggestion;
    return hint;
}
