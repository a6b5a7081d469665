#include "sandbox/controls/grants.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "policy/grant.h"
#include "sandbox/enforcement/target.h"
#include "sandbox/generation.h"

#define MAX_GRANTS 1024
#define RETRY_NS (10 * NS_PER_SECOND)

static json_t *grants_of(const struct sandbox *sandbox)
{
    return json_object_get(sandbox->spec.json, "grants");
}

char *grants_pack(const char *packed, const json_t *spec)
{
    size_t index;
    const json_t *grant;
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    fputs(packed, out);
    json_array_foreach(json_object_get(spec, "grants"), index, grant)
        if (json_text(grant, "rule"))
            grant_pack(out, json_text(grant, "rule"), controls_until(grant, "until"));
    return text_stream_close(&stream);
}

/* Takes over `grants`. */
static int replace_all(struct sandbox *sandbox, json_t *grants, struct error *error)
{
    CLEANUP(generation_clear) struct generation old = {0};
    AUTO_JSON json_t *changes = json_pack("{s:o}", "grants", grants);
    AUTO_FREE char *packed = policy_pack(sandbox->ruleset->policy);

    if (sandbox->damage)
        return error_set(error, -EINVAL, "%s has lost its policy; reload it with --policy first",
                         sandbox->spec.name);
    return generation_swap(sandbox, changes, packed, &old, error);
}

static json_t *all_but(const struct sandbox *sandbox, const char *rule)
{
    json_t *kept = json_array(), *grant;
    size_t index;

    json_array_foreach(grants_of(sandbox), index, grant)
        if (!json_has_text(grant, "rule", rule))
            json_array_append(kept, grant);
    return kept;
}

static bool is_host(const void *sandbox, const struct address *address)
{
    return sandbox_is_host_address(sandbox, address);
}

int grants_add(struct sandbox *sandbox, const char *rule, uint64_t until_ns, const char *request_id,
               struct error *error)
{
    const int result =
        grant_check(sandbox->ruleset->policy, rule, (struct host_test){is_host, sandbox}, error);

    if (result < 0)
        return result;
    if (json_array_size(grants_of(sandbox)) >= MAX_GRANTS && !grants_find(sandbox, "rule", rule))
        return error_set(error, -ENOSPC, "%s has %d grants, which is the limit; revoke some",
                         sandbox->spec.name, MAX_GRANTS);

    json_t *grants = all_but(sandbox, rule);
    json_array_append_new(grants,
                          json_pack("{s:s, s:o*, s:s*}", "rule", rule, "until",
                                    controls_until_json(until_ns), "request_id", request_id));
    return replace_all(sandbox, grants, error);
}

const json_t *grants_find(const struct sandbox *sandbox, const char *key, const char *value)
{
    const json_t *grant;
    size_t index;

    json_array_foreach(grants_of(sandbox), index, grant)
        if (json_has_text(grant, key, value))
            return grant;
    return NULL;
}

json_t *grants_describe(const struct sandbox *sandbox)
{
    json_t *list = json_array(), *grant;
    size_t index;

    json_array_foreach(grants_of(sandbox), index, grant)
        json_array_append_new(list, json_pack("{s:s, s:o*, s:s*}", "rule", json_text(grant, "rule"),
                                              "expires_in",
                                              controls_seconds_left(controls_until(grant, "until")),
                                              "request_id", json_text(grant, "request_id")));
    return list;
}

uint64_t grants_expire(struct sandbox *sandbox, uint64_t now)
{
    AUTO_JSON json_t *kept = json_array();
    AUTO_JSON json_t *ended = json_array();
    uint64_t next = FOREVER;
    struct error error;
    json_t *grant;
    size_t index;

    json_array_foreach(grants_of(sandbox), index, grant) {
        const uint64_t until_ns = controls_until(grant, "until");

        json_array_append(until_ns > now ? kept : ended, grant);
        if (until_ns > now)
            next = MIN(next, until_ns);
    }
    if (json_array_size(ended) == 0 || sandbox->damage)
        return next;
    if (replace_all(sandbox, TAKE_PTR(kept), &error) < 0) {
        log_message("%s: an ended grant stays listed: %s", sandbox->spec.name, error.text);
        return MIN(next, now + RETRY_NS);
    }
    json_array_foreach(ended, index, grant)
        sandbox_log_change(sandbox, RECORD_EXPIRY, NULL,
                           json_pack("{s:s, s:s, s:s*}", "expired", "grant", "grant",
                                     json_text(grant, "rule"), "request_id",
                                     json_text(grant, "request_id")));
    sandbox->target->cut(sandbox);
    return next;
}

static int take_request(const struct control_call *call, struct sandbox **sandbox, char **rule)
{
    const char *text = json_text(call->request, "rule");

    *sandbox = controls_sandbox(call);
    if (!*sandbox)
        return -ENOENT;

    const int result = grant_normalize(text ? text : "", rule, call->error);
    if (result == 0)
        json_object_update_new(
            call->result, json_pack("{s:s, s:s}", "name", (*sandbox)->spec.name, "rule", *rule));
    return result;
}

int grants_answer_grant(const struct control_call *call)
{
    const uint64_t until_ns = controls_deadline(call->request);
    AUTO_FREE char *rule = NULL;
    struct sandbox *sandbox;
    int result = take_request(call, &sandbox, &rule);

    if (result == 0)
        result = grants_add(sandbox, rule, until_ns, NULL, call->error);
    if (result < 0)
        return result;

    json_t *seconds = json_object_get(call->request, "for");
    json_object_update_new(call->result, json_pack("{s:O*}", "expires_in", seconds));
    sandbox_log_change(sandbox, RECORD_GRANT, call->by,
                       json_pack("{s:s, s:O*}", "grant", rule, "expires_in", seconds));
    return 0;
}

static bool is_in_policy(const struct policy *policy, const char *rule)
{
    AUTO_FREE char *form = policy_normal_form(policy);
    AUTO_FREE char *lines = xasprintf("\n%s", form);
    AUTO_FREE char *line = xasprintf("\nallow %s\n", rule);

    return strstr(lines, line);
}

int grants_answer_revoke(const struct control_call *call)
{
    AUTO_FREE char *rule = NULL;
    struct sandbox *sandbox;
    int result = take_request(call, &sandbox, &rule);

    if (result < 0)
        return result;

    const bool found = grants_find(sandbox, "rule", rule);
    if (!found && is_in_policy(sandbox->ruleset->policy, rule))
        return error_set(
            call->error, -EINVAL,
            "'%s' is a rule of the policy, and no grant; 'egressctl reload' changes those", rule);
    if (found)
        result = replace_all(sandbox, all_but(sandbox, rule), call->error);
    if (result < 0)
        return result;
    if (found)
        sandbox_log_change(sandbox, RECORD_REVOKE, call->by, json_pack("{s:s}", "grant", rule));
    const int cut = found ? sandbox->target->cut(sandbox) : 0;
    json_object_update_new(call->result,
                           json_pack("{s:b, s:i}", "revoked", found, "cut", MAX(cut, 0)));
    eventlog_flush(sandbox->all->log);
    return 0;
}
