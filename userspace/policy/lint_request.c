#include "policy/lint_request.h"

#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "policy/cover.h"
#include "policy/verbs.h"

static bool reaches_as_far(const struct rule *wider, const struct rule *rule)
{
    return wider->flags & RULE_FLAG_PRIVATE || !(rule->flags & RULE_FLAG_PRIVATE);
}

static char *lint_needless(const struct policy *policy, const struct rule *rule)
{
    const struct rule *wider = cover_by_plain_rule(policy, rule, reaches_as_far);
    const bool has_limit = rule->flags & (RULE_FLAG_UPLOAD | RULE_FLAG_ZONE);

    if (!wider || (has_limit && wider->name))
        return NULL;
    return xasprintf(
        has_limit
            ? "'%.400s' (%s:%u) lets a client that gives no name get round this rule's cap or zone; write 'allow *' in its place"
            : "'%.400s' (%s:%u) admits every request there, so this narrower rule does nothing; remove that rule, or deny what must not pass",
        wider->text, policy->sources[wider->source], wider->line);
}

static char *lint_always_asked(const struct policy *policy, const struct rule *rule)
{
    const struct rule *ask = cover_by_request_rule(policy, rule, ACTION_ASK, NULL);

    if (!ask || rule->flags & (RULE_FLAG_UPLOAD | RULE_FLAG_ZONE))
        return NULL;
    return xasprintf(
        "these requests wait for a person all the same, because '%.400s' (%s:%u) wins whatever the order; narrow that rule, or write 'ask *' to be asked about what no rule covers",
        ask->text, policy->sources[ask->source], ask->line);
}

/* As when `allow push URL` stands beside `allow push URL branch x`. */
static char *lint_undone_names(const struct policy *policy, const struct rule *rule)
{
    const bool is_push = rule->request->classes & VERB_PUSH;

    if (!rule->request->names || rule->flags & (RULE_FLAG_UPLOAD | RULE_FLAG_ZONE))
        return NULL;

    struct rule unlimited = *rule;
    const char *const verbs[] = {is_push ? "push" : "call", is_push ? "write" : "POST"};
    const struct rule *wider = NULL;

    for (size_t i = 0; i < ARRAY_SIZE(verbs) && !wider; i++) {
        AUTO_FREE struct request_pattern *pattern = request_pattern_copy(rule->request, verbs[i]);

        unlimited.request = pattern;
        wider = cover_by_request_rule(policy, &unlimited, ACTION_ALLOW, reaches_as_far);
    }
    if (!wider)
        return NULL;
    return xasprintf(
        "'%.400s' (%s:%u) admits every %s there, so this list limits nothing; remove or narrow that rule",
        wider->text, policy->sources[wider->source], wider->line, is_push ? "push" : "tool");
}

static char *lint_allow(const struct policy *policy, const struct rule *rule)
{
    return lint_needless(policy, rule) ?: lint_always_asked(policy, rule) ?: lint_undone_names(policy, rule);
}

/* Most servers serve the same pages on both. */
static char *lint_other_scheme(const struct policy *policy, const struct rule *rule)
{
    const bool is_tls = rule->request->port == HTTP_PORT;
    AUTO_FREE struct request_pattern *pattern = request_pattern_copy(rule->request, NULL);
    struct rule other = *rule;

    if (rule->request->port != (is_tls ? HTTP_PORT : HTTPS_PORT))
        return NULL;
    pattern->is_tls = is_tls;
    pattern->port = is_tls ? HTTPS_PORT : HTTP_PORT;
    other.request = pattern;
    if (!cover_by_plain_rule(policy, &other, reaches_as_far) ||
        cover_by_request_rule(policy, &other, ACTION_DENY, NULL) ||
        cover_by_request_rule(policy, &other, rule->action, NULL))
        return NULL;

    AUTO_FREE char *host = rule_destination(rule);
    AUTO_FREE char *text = request_pattern_format(pattern, host);

    return xasprintf("this holds on port %u alone, and port %u is open too; add '%s %.400s'",
                     rule->request->port, pattern->port, policy_verb(rule->action), text);
}

/* With no verb, such a URL is the whole host. */
static char *lint_root(const struct rule *rule)
{
    const struct request_pattern *pattern = rule->request;

    if (pattern->is_exact || strcmp(pattern->path, "/") != 0 || pattern->classes & VERBS_ENDPOINT ||
        (rule->action == ACTION_ALLOW && pattern->classes == VERB_METHODS))
        return NULL;
    return xstrdup("this covers the path / alone; for every path, remove the slash");
}

char *lint_request(const struct policy *policy, const struct rule *rule)
{
    return lint_root(rule)
               ?: (rule->action == ACTION_ALLOW ? lint_allow : lint_other_scheme)(policy, rule);
}

bool lint_request_plainly_applies(const struct policy *policy, const struct rule *rule)
{
    const struct request_pattern *pattern = rule->request;
    const bool has_get =
        pattern->classes & VERB_READ || verbs_has_method(pattern->verbs, "GET", false);
    const struct policy_request request = {
        .target.name = rule->name,
        .port = pattern->port,
        .is_tls = pattern->is_tls,
        .method = has_get ? "GET" : "POST",
        .path = pattern->path,
    };

    return rule_is_plain_name(rule) &&
           (has_get || pattern->classes & VERB_WRITE ||
            verbs_has_method(pattern->verbs, "POST", false)) &&
           policy_decide_request(policy, &request).decision.allowed;
}
