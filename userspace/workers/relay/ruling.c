#include "workers/relay/ruling.h"

#include <string.h>

#include "base/clock.h"
#include "workers/relay/control.h"
#include "workers/relay/kernel.h"
#include "workers/relay/rules.h"

/* The daemon sends a policy just before the kernel gets it, so only a stalled one takes this long.
 */
#define POLICY_WAIT_MS 5000

#define STATUS_BAD_REQUEST 400
#define STATUS_FORBIDDEN 403
#define STATUS_UNAVAILABLE 503

static struct policy_request request_at(const struct site *site, const struct gate_request *request,
                                        bool is_host)
{
    const struct policy_target target = {site->name, &site->to.address, is_host,
                                         rules_have_host(site->name, &site->to.address)};

    if (!request)
        return (struct policy_request){.target = target};
    return (struct policy_request){.target = target,
                                   .port = site->to.port,
                                   .is_tls = site->form == FORM_TLS,
                                   .method = request->method,
                                   .path = request->path,
                                   .has_body = request->has_body,
                                   .is_upgrade = request->is_upgrade,
                                   .has_override = request->has_override,
                                   .has_path_override = request->has_path_override};
}

static void apply_policy(struct ruling *ruling, struct relay_query *query)
{
    const struct policy *policy = rules_policy();

    query->generation = rules_generation();
    query->reason = REASON_OK;
    if (!policy) {
        query->reason = REASON_NO_RESOURCES;
        query->is_firm = true;
        ruling->why = "the relay could not read the policy";
    } else if (ruling->request.method) {
        ruling->by_policy = true;
        ruling->decision = policy_decide_request(policy, &ruling->request);
        query->reason = ruling->decision.decision.reason;
        query->zone = ruling->decision.zone;
        memcpy(query->caps, ruling->decision.caps, sizeof(query->caps));
    }
}

/* `last` is the kernel's answer to an earlier try, or 0. */
static struct ruling try_once(const struct site *site, const struct gate_request *request,
                              struct relay_query query, unsigned last)
{
    query.is_host = last & ANSWER_IS_HOST ? 1 : 0;

    struct ruling ruling = {.request = request_at(site, request, query.is_host)};

    query.is_inspected = query.name_length && rules_inspect(site->name, site->to.port);
    if (query.is_inspected || last & ANSWER_INSPECTED)
        apply_policy(&ruling, &query);
    ruling.answer = relay_kernel_ask(-1, RELAY_JUDGE, &query);
    return ruling;
}

struct ruling ruling_reach(const struct site *site, const struct gate_request *request,
                           size_t bytes, enum relay_counting counting)
{
    struct relay_query query = relay_kernel_query(site, counting);

    query.bytes = (__u32)bytes;
    query.names_later = site->form == FORM_ANY && site->asked_proxy;
    if (site->form == FORM_ANY) {
        memset(query.name.name, 0, sizeof(query.name.name));
        query.name_length = 0;
    }

    struct ruling ruling = try_once(site, request, query, 0);

    if (ruling.answer & ANSWER_STALE)
        ruling = try_once(site, request, query, ruling.answer);
    while (ruling.answer & ANSWER_STALE && control_await(POLICY_WAIT_MS))
        ruling = try_once(site, request, query, ruling.answer);
    if (!(ruling.answer & ANSWER_STALE))
        return ruling;
    if (counting != COUNT_NOTHING)
        ruling_count(REASON_NO_RESOURCES, true);
    return (struct ruling){
        .answer = REASON_NO_RESOURCES | ANSWER_INSPECTED,
        .why = "the rules have changed, and no daemon is there to give them to the relay"};
}

struct ruling ruling_charge(const struct cap *caps, size_t bytes)
{
    struct relay_query query = {.bytes = (__u32)bytes, .counting = COUNT_DENIAL};

    memcpy(query.caps, caps, sizeof(query.caps));
    return (struct ruling){.answer = relay_kernel_ask(-1, RELAY_CHARGE, &query) | ANSWER_INSPECTED};
}

void ruling_count(enum reason reason, bool is_firm)
{
    relay_kernel_ask(
        -1, RELAY_CHARGE,
        &(struct relay_query){.reason = reason, .is_firm = is_firm, .counting = COUNT_DENIAL});
}

static void add_policy_words(const struct ruling *ruling, struct notice *notice)
{
    const struct policy *policy = rules_policy();
    const struct policy_decision *decision = &ruling->decision.decision;

    if (decision->rule != POLICY_NO_RULE) {
        notice->rule_text = policy_rule_text(policy, decision->rule);
        notice->rule_origin = policy_rule_origin(policy, decision->rule);
    }
    if (decision->allowed)
        return;

    const struct hint hint = hint_for_request(policy, &ruling->request, 0);

    notice->detail = ruling->decision.why;
    notice->suggestion = hint.suggestion;
    notice->event.obstacle = hint.obstacle;
    if (hint.rule != POLICY_NO_RULE)
        notice->obstacle_rule = policy_rule_origin(policy, hint.rule);
}

static uint16_t status_for(enum reason reason)
{
    if (reason == REASON_MALFORMED)
        return STATUS_BAD_REQUEST;
    return reason == REASON_NO_RESOURCES ? STATUS_UNAVAILABLE : STATUS_FORBIDDEN;
}

struct notice ruling_notice(const struct ruling *ruling, const struct site *site)
{
    const enum reason reason = ruling_reason(ruling);
    const bool by_kernel =
        ruling->answer & ANSWER_OF_SITE || (reason == REASON_OK && !ruling->by_policy);
    struct notice notice = {
        .event = {.time_ns = clock_ns(CLOCK_BOOTTIME),
                  .to = site->to,
                  .process = site->process,
                  .status = status_for(reason),
                  .verdict = ruling->answer & ANSWER_AUDITED ? VERDICT_AUDIT : VERDICT_DENY,
                  .reason = reason,
                  .form = site->form,
                  .is_inspected = ruling->answer & ANSWER_INSPECTED ? 1 : 0,
                  .by_kernel = by_kernel},
        .detail = by_kernel ? NULL : ruling->why,
    };

    if (reason == REASON_OK)
        notice.event.verdict = VERDICT_ALLOW;
    if (ruling->by_policy && !by_kernel)
        add_policy_words(ruling, &notice);
    return notice;
}
