/* A request passes if each of its refs does, under the policy and under each ceiling. */
#include "policy/request.h"

#include <assert.h>
#include <string.h>

#include "base/cleanup.h"
#include "policy/decide.h"
#include "policy/request_hearing.h"
#include "policy/verbs_names.h"

/* Each ref costs a pass over every reading of the path. */
#define MAX_BYTES_HEARD (16 << 20)

#define WHY_ANY_METHOD "it tells the server to use another method, so it counts as every method"
#define WHY_ANY_PATH                                                                               \
    "it has no path, or tells the server to use another, so it counts as every path"
#define WHY_CAPS "it is under more upload caps than the limit of 4"
#define WHY_TOO_MANY_REFS "it has too many refs to check them all; push fewer at a time"
#define WHY_DELETION "it deletes a ref, and a rule with 'branch' admits no deletion"
#define WHY_NO_BRANCH                                                                              \
    "it pushes a tag or another ref that is no branch, and a rule with 'branch' admits none"
#define WHY_PUSH_OPTIONS                                                                           \
    "it has push options, by which a server may change any branch, and a rule with 'branch' admits none"
#define WHY_MUTATION "its document holds a mutation or a subscription, and 'query' admits neither"
#define WHY_URL_QUERY "its URL has a query, which a server could read in place of the body"

struct method policy_request_method(const struct policy_request *request)
{
    const char *mark = strchr(request->path, '?');

    return subject_method(request, mark ? mark + 1 : "");
}

static void lower(struct outcome *own, struct outcome limit, size_t first_rule)
{
    const enum reason before = own->decision.reason;

    decide_lower(&own->decision, limit.decision, first_rule);
    if (own->decision.reason != before)
        own->why = limit.why;
}

/* What a rule that nearly matched does not admit, or NULL. */
static const char *why_not_allowed(const struct subject *subject, const struct findings *findings)
{
    const struct act *act = &subject->act;

    if (findings->has_branches && act->has_push_options)
        return WHY_PUSH_OPTIONS;
    if (act->ref && findings->has_branches && act->ref->is_deletion)
        return WHY_DELETION;
    if (act->ref && findings->has_branches && !verbs_names_branch(act->ref->name))
        return WHY_NO_BRANCH;
    if (!(findings->endpoints & VERB_QUERY) || !subject_has(subject, BODY_GRAPHQL))
        return NULL;
    if (!subject->request->content->is_query)
        return WHY_MUTATION;
    return act->has_query ? WHY_URL_QUERY : NULL;
}

static void decide_act(const struct policy *policy, struct subject *subject,
                       struct findings *findings, struct outcome *outcome)
{
    size_t first_rule = 0;

    hearing_decide(policy, subject, false, findings, outcome);
    for (const struct policy *part = policy; part->ceiling; part = part->ceiling) {
        struct outcome limit;

        first_rule += policy_rule_count(part);
        hearing_decide(part->ceiling, subject, true, findings, &limit);
        lower(outcome, limit, first_rule);
    }
    if (outcome->decision.reason == REASON_NO_RULE && !outcome->why)
        outcome->why = why_not_allowed(subject, findings);
}

/* Of two refs, the graver speaks for the push. An `ask` is named even once it is approved. */
static int gravity(const struct policy *policy, struct policy_decision decision)
{
    if (decision.allowed)
        return decision.rule < policy->rule_count
                   ? policy->rules[decision.rule].action == ACTION_ASK
                   : 1;
    if (decision.reason == REASON_ASK)
        return 2;
    return decision.reason == REASON_DENY_RULE ? 5 : 3 + decision.beyond_ceiling;
}

static void decide_refs(const struct policy *policy, struct subject *subject,
                        struct findings *findings, struct outcome *outcome)
{
    const struct request_content *content = subject->request->content;
    const size_t count = subject_has(subject, BODY_GIT_PUSH) ? content->ref_count : 0;

    subject->act.ref = count ? content->refs : NULL;
    decide_act(policy, subject, findings, outcome);
    if (!findings->has_branches)
        return;
    if (count * (subject->path_length + subject->readings.bytes) > MAX_BYTES_HEARD) {
        *outcome = (struct outcome){
            {false, REASON_MALFORMED, POLICY_NO_RULE, false}, WHY_TOO_MANY_REFS, true};
        return;
    }
    for (size_t i = 1; i < count; i++) {
        struct outcome next;

        subject->act.ref = &content->refs[i];
        decide_act(policy, subject, findings, &next);
        if (gravity(policy, next.decision) > gravity(policy, outcome->decision))
            *outcome = next;
    }
}

/* Where no rule had the body read, git's requests go by their paths. */
static const char *verb_of(const struct subject *subject, const struct findings *findings)
{
    const struct verb_set is = subject->act.is;
    const unsigned endpoints = findings->endpoints |
                               (subject_has(subject, BODY_GRAPHQL) ? VERB_QUERY : 0) |
                               (subject_has(subject, BODY_MCP) ? VERB_CALL : 0);
    const unsigned presumed =
        subject->request->content || subject->git == GIT_LFS_BATCH ? 0 : is.unread;
    const unsigned verbs = ((is.known | presumed) & VERBS_GIT) ?: is.known & endpoints;

    return verbs ? verbs_class_name(verbs & -verbs) : NULL;
}

/* Tries a tool that only a lone * matches. One that a person may approve stays in the list. */
static bool refuses_some_tool(const struct policy *policy, struct policy_request request)
{
    const struct request_content call = {.formats = BODY_BIT(BODY_MCP), .tool = (char[]){""}};
    CLEANUP(subject_clear) struct subject subject;
    struct outcome outcome;

    request.method = "POST";
    request.content = &call;
    request.has_body = request.is_approved = true;
    subject_start(&subject, &request);
    decide_act(policy, &subject, &(struct findings){0}, &outcome);
    return !outcome.decision.allowed;
}

static struct request_decision refusal(const struct policy *policy, struct subject *subject,
                                       const struct findings *findings, struct outcome outcome)
{
    const struct policy_request *request = subject->request;
    const bool is_any_method = subject->act.method.is_any;

    if (!outcome.why && (is_any_method || subject->is_any_path) &&
        policy_inspects(policy, &request->target, request->port))
        outcome.why = is_any_method ? WHY_ANY_METHOD : WHY_ANY_PATH;
    return (struct request_decision){outcome.decision, outcome.why, outcome.is_in_doubt,
                                     .needs =
                                         request->content ? 0 : hearing_formats(subject, findings),
                                     .verb = verb_of(subject, findings)};
}

struct request_decision policy_decide_request(const struct policy *policy,
                                              const struct policy_request *request)
{
    CLEANUP(subject_clear) struct subject subject;
    struct findings findings = {0};
    struct outcome outcome;

    subject_start(&subject, request);
    decide_refs(policy, &subject, &findings, &outcome);
    if (outcome.decision.allowed && findings.has_too_many_caps)
        outcome =
            (struct outcome){{false, REASON_UPLOAD_CAP, POLICY_NO_RULE, false}, .why = WHY_CAPS};
    if (!outcome.decision.allowed)
        return refusal(policy, &subject, &findings, outcome);

    const struct cap *caps = findings.limits.caps;

    static_assert(MAX_CAPS == 4, "each cap is copied");
    return (struct request_decision){
        {true, REASON_OK, outcome.decision.rule, false},
        .verb = verb_of(&subject, &findings),
        .hides_tools =
            findings.denies_tool || (findings.has_tools && refuses_some_tool(policy, *request)),
        .zone = findings.limits.zone,
        .caps = {caps[0], caps[1], caps[2], caps[3]}};
}
