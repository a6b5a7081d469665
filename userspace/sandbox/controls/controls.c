#include "sandbox/controls/controls.h"

#include <bpf/bpf.h>
#include <sys/param.h>

#include "base/clock.h"
#include "sandbox/controls/approvals.h"
#include "sandbox/controls/grants.h"
#include "sandbox/controls/halt.h"

struct sandbox *controls_sandbox(const struct control_call *call)
{
    const char *name = json_text(call->request, "name");
    struct sandbox *sandbox = name ? sandboxes_find(call->all, name) : NULL;

    if (!sandbox)
        error_set(call->error, -ENOENT, "no sandbox is named '%s'; 'egressctl list' shows them",
                  name ? name : "");
    return sandbox;
}

uint64_t controls_deadline(const json_t *request)
{
    const json_int_t seconds = json_number_at(request, "for");

    if (!json_object_get(request, "for"))
        return FOREVER;
    return clock_ns(CLOCK_BOOTTIME) + (uint64_t)MIN(MAX(seconds, 0), INT32_MAX) * NS_PER_SECOND;
}

json_t *controls_seconds_left(uint64_t until_ns)
{
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);

    if (until_ns == FOREVER)
        return NULL;
    return json_integer(until_ns > now ? (json_int_t)((until_ns - now - 1) / NS_PER_SECOND + 1)
                                       : 0);
}

uint64_t controls_until(const json_t *object, const char *key)
{
    return json_object_get(object, key) ? (uint64_t)json_number_at(object, key) : FOREVER;
}

json_t *controls_until_json(uint64_t until_ns)
{
    return until_ns == FOREVER ? NULL : json_integer((json_int_t)until_ns);
}

/* The kernel has acted on time by itself. This logs it, and tidies up. */
static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct sandbox *sandbox = context;
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);
    const uint64_t halt = halt_expire(sandbox, now);
    const uint64_t grants = grants_expire(sandbox, now);
    const uint64_t requests = approvals_expire(sandbox, now);
    const uint64_t next = MIN(halt, MIN(grants, requests));

    (void)fd, (void)what;
    if (next == FOREVER)
        return;

    const struct timeval delay = clock_timeval(next - now);
    evtimer_add(sandbox->controls_timer, &delay);
}

bool controls_are_in_use(const struct sandbox *sandbox)
{
    const json_t *spec = sandbox->spec.json;

    return sandbox->slot->halt_ns || json_array_size(json_object_get(spec, "grants")) > 0 ||
           json_object_size(json_object_get(spec, "requests")) > 0;
}

void controls_wake(struct sandbox *sandbox)
{
    /* Not at once: the answer to a lockdown of many sandboxes goes out first. */
    static const struct timeval soon = {.tv_usec = 10000};

    if (!sandbox->controls_timer)
        sandbox->controls_timer = evtimer_new(sandbox->all->loop, on_timer, sandbox);
    event_base_update_cache_time(sandbox->all->loop);
    evtimer_add(sandbox->controls_timer, &soon);
}

static json_t *uploads(const struct sandbox *sandbox)
{
    const struct policy *policy = sandbox->ruleset->policy;
    const size_t count = policy_total_rules(policy);
    json_t *list = json_array();

    for (size_t i = 0; i < count; i++) {
        const struct cap cap = policy_rule_cap(policy, i);
        const struct meter_key key = {.sandbox = sandbox->ref.id, .meter = cap.meter};
        uint64_t sent = 0;

        if (!cap.meter)
            continue;
        bpf_map_lookup_elem(sandbox->all->kernel.maps[MAP_METERS], &key, &sent);

        AUTO_FREE char *rule = policy_rule_text(policy, i);
        json_array_append_new(list,
                              json_pack("{s:s, s:I, s:I, s:I}", "rule", rule, "limit",
                                        (json_int_t)cap.limit, "sent", (json_int_t)sent, "left",
                                        (json_int_t)(cap.limit - MIN(sent, cap.limit))));
    }
    return list;
}

void controls_describe(const struct sandbox *sandbox, json_t *status)
{
    const uint64_t zone = __atomic_load_n(&sandbox->slot->zone, __ATOMIC_RELAXED);
    const char *name = zone ? policy_zone_name(sandbox->ruleset->policy, zone) : NULL;

    json_object_update_new(
        status, json_pack("{s:s*, s:o, s:o}", "zone",
                          zone && !name ? "(one that the policy no longer has)" : name, "grants",
                          grants_describe(sandbox), "uploads", uploads(sandbox)));
}

int sandboxes_control(struct sandboxes *all, const json_t *request, const json_t *by,
                      json_t **result, struct error *error)
{
    static const struct {
        const char *command;
        int (*answer)(const struct control_call *call);
    } answers[] = {
        {"grant", grants_answer_grant},        {"revoke", grants_answer_revoke},
        {"renew", halt_answer_renew},          {"lockdown", halt_answer_lockdown},
        {"unlock", halt_answer_unlock},        {"pending", approvals_answer_pending},
        {"approve", approvals_answer_approve}, {"reject", approvals_answer_reject},
    };

    for (size_t i = 0; i < ARRAY_SIZE(answers); i++) {
        if (!json_has_text(request, "command", answers[i].command))
            continue;

        AUTO_JSON json_t *answer = json_object();
        const int status =
            answers[i].answer(&(struct control_call){all, request, by, answer, error});

        if (status == 0)
            *result = TAKE_PTR(answer);
        return status;
    }
    return error_set(error, -EPROTO, "there is no such control");
}
