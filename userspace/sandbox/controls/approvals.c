#include "sandbox/controls/approvals.h"

#include <sha2.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "policy/grant.h"
#include "sandbox/controls/grants.h"
#include "sandbox/intake/decisions.h"
#include "sandbox/state.h"

#define MAX_REQUESTS 64
#define LIFETIME_NS (NS_PER_SECOND * 15 * 60)

static json_t *requests_of(const struct sandbox *sandbox)
{
    return json_object_get(sandbox->spec.json, "requests");
}

/* The same for the same request, so that repeats merge. */
static void make_id(const struct sandbox *sandbox, const char *rule, char id[REQUEST_ID_SIZE])
{
    AUTO_FREE char *text = xasprintf("%s %s", sandbox->id, rule);
    char digest[SHA256_DIGEST_STRING_LENGTH];

    snprintf(id, REQUEST_ID_SIZE, "%.*s", REQUEST_ID_SIZE - 1,
             SHA256Data((const uint8_t *)text, strlen(text), digest));
}

/* Takes over `extra`. */
static struct lookups_request raise_with(struct sandbox *sandbox, const char *name, size_t ask_rule,
                                         json_t *extra)
{
    const struct policy *policy = sandbox->ruleset->policy;
    AUTO_JSON json_t *made = extra;
    AUTO_FREE char *rule = grant_for_approval(policy, ask_rule, name);
    struct lookups_request raised = {.state = REQUEST_WAITING};

    make_id(sandbox, rule, raised.id);

    const json_t *known = json_object_get(requests_of(sandbox), raised.id);
    if (known && json_has_text(known, "rule", rule)) {
        raised.state = json_object_get(known, "rejected") ? REQUEST_REJECTED : REQUEST_WAITING;
        return raised;
    }
    if (known || json_object_size(requests_of(sandbox)) >= MAX_REQUESTS)
        return (struct lookups_request){.state = REQUEST_NO_ROOM};

    AUTO_FREE char *origin = policy_rule_origin(policy, ask_rule);
    json_object_update_new(made,
                           json_pack("{s:s, s:s, s:s, s:I, s:o}", "name", name, "rule", rule,
                                     "origin", origin, "created", (json_int_t)time(NULL), "until",
                                     controls_until_json(clock_ns(CLOCK_BOOTTIME) + LIFETIME_NS)));
    if (!requests_of(sandbox))
        json_object_set_new(sandbox->spec.json, "requests", json_object());
    json_object_set(requests_of(sandbox), raised.id, made);
    state_save_or_log(sandbox);
    controls_wake(sandbox);
    return raised;
}

struct lookups_request approvals_raise(struct sandbox *sandbox, const char *name, size_t rule)
{
    return raise_with(sandbox, name, rule, json_object());
}

void approvals_note_denial(struct sandbox *sandbox, struct record *record)
{
    if (record->verdict != VERDICT_DENY || record->reason != REASON_NO_RULE || !record->name)
        return;

    const struct policy_target target = {.name = record->name, .address = record->address};
    const struct policy_decision decision =
        policy_decide(sandbox->ruleset->policy, &target, record->protocol, record->port);
    if (decision.reason != REASON_ASK)
        return;

    const struct lookups_request raised =
        raise_with(sandbox, record->name, decision.rule,
                   json_pack("{s:i, s:i}", "protocol", record->protocol, "port", record->port));
    if (raised.state == REQUEST_WAITING)
        memcpy(record->request_id, raised.id, sizeof(raised.id));
}

static bool is_still_asked(const struct sandbox *sandbox, const json_t *request)
{
    const struct policy *policy = sandbox->ruleset->policy;
    const struct policy_target target = {.name = json_text(request, "name")};

    if (!target.name)
        return false;
    if (!json_object_get(request, "protocol"))
        return policy_decide_lookup(policy, target.name).reason == REASON_ASK;
    return policy_decide(policy, &target, (uint8_t)json_number_at(request, "protocol"),
                         (uint16_t)json_number_at(request, "port"))
               .reason == REASON_ASK;
}

/* A lookup that was held until no one answered has been denied. */
static void report_unanswered(struct sandbox *sandbox, const char *id, const json_t *request)
{
    struct record record = {.verdict = VERDICT_DENY,
                            .reason = REASON_ASK,
                            .layer = LAYER_DNS,
                            .name = json_text(request, "name")};

    snprintf(record.request_id, sizeof(record.request_id), "%s", id);
    if (!json_object_get(request, "protocol"))
        decisions_report_lookup(sandbox, &record, POLICY_NO_RULE);
}

uint64_t approvals_expire(struct sandbox *sandbox, uint64_t now)
{
    json_t *requests = requests_of(sandbox), *request;
    const size_t before = json_object_size(requests);
    uint64_t next = FOREVER;
    const char *id;
    void *following;

    json_object_foreach_safe(requests, following, id, request)
    {
        const uint64_t until_ns = controls_until(request, "until");

        if (until_ns > now && is_still_asked(sandbox, request)) {
            next = MIN(next, until_ns);
            continue;
        }
        if (until_ns <= now && !json_object_get(request, "rejected")) {
            report_unanswered(sandbox, id, request);
            sandbox_log_change(sandbox, RECORD_EXPIRY, NULL,
                               json_pack("{s:s, s:s}", "expired", "request", "request_id", id));
        }
        json_object_del(requests, id);
    }
    if (json_object_size(requests) != before)
        state_save_or_log(sandbox);
    return next;
}

void approvals_abandon(struct sandbox *sandbox)
{
    const char *id;
    json_t *request;

    json_object_foreach(requests_of(sandbox), id, request)
        if (!json_object_get(request, "rejected") && is_still_asked(sandbox, request))
            report_unanswered(sandbox, id, request);
}

static json_t *describe(const struct sandbox *sandbox, const char *id, const json_t *request)
{
    return json_pack("{s:s, s:s, s:s, s:O*, s:s*, s:s*, s:s*, s:I, s:o*}", "id", id, "sandbox",
                     sandbox->spec.name, "sandbox_id", sandbox->id, "labels",
                     json_object_get(sandbox->spec.json, "labels"), "name",
                     json_text(request, "name"), "rule", json_text(request, "rule"), "origin",
                     json_text(request, "origin"), "created", json_number_at(request, "created"),
                     "expires_in", controls_seconds_left(controls_until(request, "until")));
}

int approvals_answer_pending(const struct control_call *call)
{
    json_t *list = json_array(), *request;
    const char *id;

    for (const struct sandbox *sandbox = call->all->list; sandbox; sandbox = sandbox->next)
        json_object_foreach(requests_of(sandbox), id, request)
            if (!json_object_get(request, "rejected") && is_still_asked(sandbox, request))
                json_array_append_new(list, describe(sandbox, id, request));
    json_object_set_new(call->result, "requests", list);
    return 0;
}

/* The sandbox with this request, or with the grant that approved it. */
static struct sandbox *find_asker(const struct control_call *call, const char *id)
{
    for (struct sandbox *sandbox = call->all->list; id && sandbox; sandbox = sandbox->next) {
        const json_t *request = json_object_get(requests_of(sandbox), id);

        if ((request && is_still_asked(sandbox, request)) || grants_find(sandbox, "request_id", id))
            return sandbox;
    }
    error_set(
        call->error, -ENOENT,
        "no request has the id '%.40s'; it may have expired, and 'egressctl pending' lists them",
        id ? id : "");
    return NULL;
}

static void log_answer(const struct control_call *call, const struct sandbox *sandbox,
                       const json_t *request, bool approved)
{
    sandbox_log_change(sandbox, RECORD_APPROVAL, call->by,
                       json_pack("{s:s, s:b, s:s, s:s, s:O*}", "request_id",
                                 json_text(call->request, "id"), "approved", approved, "name",
                                 json_text(request, "name"), "grant", json_text(request, "rule"),
                                 "expires_in", json_object_get(call->request, "for")));
}

static void set_result(const struct control_call *call, const struct sandbox *sandbox,
                       const json_t *source, bool approved)
{
    json_object_update_new(
        call->result,
        json_pack("{s:s, s:s, s:s, s:b, s:o*}", "id", json_text(call->request, "id"), "sandbox",
                  sandbox->spec.name, "rule", json_text(source, "rule"), "approved", approved,
                  "expires_in",
                  approved ? controls_seconds_left(controls_until(source, "until")) : NULL));
}

int approvals_answer_approve(const struct control_call *call)
{
    const char *id = json_text(call->request, "id");
    struct sandbox *sandbox = find_asker(call, id);

    if (!sandbox)
        return -ENOENT;
    if (!grants_find(sandbox, "request_id", id)) {
        AUTO_JSON json_t *request = json_incref(json_object_get(requests_of(sandbox), id));
        const int result = grants_add(sandbox, json_text(request, "rule"),
                                      controls_deadline(call->request), id, call->error);

        if (result < 0)
            return result;
        json_object_del(requests_of(sandbox), id);
        state_save_or_log(sandbox);
        log_answer(call, sandbox, request, true);
    }
    set_result(call, sandbox, grants_find(sandbox, "request_id", id), true);
    return 0;
}

int approvals_answer_reject(const struct control_call *call)
{
    const char *id = json_text(call->request, "id");
    struct sandbox *sandbox = find_asker(call, id);

    if (!sandbox)
        return -ENOENT;

    const json_t *grant = grants_find(sandbox, "request_id", id);
    if (grant)
        return error_set(call->error, -EINVAL,
                         "%s was approved; \"egressctl revoke %s '%s'\" takes that back", id,
                         sandbox->spec.name, json_text(grant, "rule"));

    json_t *request = json_object_get(requests_of(sandbox), id);
    if (!json_object_get(request, "rejected")) {
        json_object_set_new(request, "rejected", json_true());
        state_save_or_log(sandbox);
        log_answer(call, sandbox, request, false);
        report_unanswered(sandbox, id, request);
        if (sandbox->network.lookups)
            lookups_forget(sandbox->network.lookups);
    }
    set_result(call, sandbox, request, false);
    return 0;
}
