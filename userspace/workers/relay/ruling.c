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
#define STATUS_BAD_GATEWAY 502
#define STATUS_UNAVAILABLE 503

static struct policy_request request_at(const struct site *site, const struct gate_request *request,
                                        const struct ruling_facts *facts, bool is_host)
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
                                   .has_path_override = request->has_path_override,
                                   .content = facts->content,
                                   .is_approved = facts->is_approved};
}

static void apply_credentials(struct ruling *ruling, const struct credentials *credentials,
                              struct relay_query *query)
{
    if (credentials->reason == REASON_OK || (query->reason != REASON_OK && !ruling->is_provisional))
        return;
    ruling->is_provisional = false;
    ruling->by_credentials = true;
    ruling->why = credentials->why;
    ruling->decision.decision.rule = credentials->rule;
    query->reason = credentials->reason;
    query->is_firm = credentials->reason == REASON_NO_SECRET;
}

static void judge_request(struct ruling *ruling, const struct gate_request *request,
                          const struct ruling_facts *facts, struct relay_query *query)
{
    const struct request_decision *decision = &ruling->decision;

    ruling->by_policy = true;
    ruling->decision = policy_decide_request(rules_policy(), &ruling->request);
    query->reason = decision->decision.reason;
    query->zone = decision->zone;
    memcpy(query->caps, decision->caps, sizeof(query->caps));
    if (decision->needs && !facts->content) {
        ruling->is_provisional = true;
        query->reason = query->reason ?: REASON_NO_RULE;
    } else if (query->reason == REASON_ASK) {
        ruling->is_provisional = !facts->ask_refusal && !ruling_is_audit_mode();
        ruling->why = facts->ask_refusal;
    }
    if (facts->outgoing && ruling->is_provisional) {
        outgoing_prepare(facts->outgoing, rules_policy(), request, decision, false);
        apply_credentials(ruling, &facts->outgoing->credentials, query);
    }

    /* Also if its credentials have just settled it, since audit mode then lets it go. */
    if (facts->outgoing && !ruling->is_provisional) {
        outgoing_prepare(facts->outgoing, rules_policy(), request, decision, true);
        ruling->why = ruling->by_credentials ? facts->outgoing->credentials.why : ruling->why;
        apply_credentials(ruling, &facts->outgoing->credentials, query);
    }
    if (ruling->is_provisional)
        query->counting = COUNT_NOTHING;
}

static void apply_policy(struct ruling *ruling, const struct gate_request *request,
                         const struct ruling_facts *facts, struct relay_query *query)
{
    query->generation = rules_generation();
    query->reason = REASON_OK;
    if (!rules_policy()) {
        query->reason = REASON_NO_RESOURCES;
        query->is_firm = true;
        ruling->why = "the relay could not read the policy";
    } else if (request) {
        judge_request(ruling, request, facts, query);
    }
}

/* `last` is the kernel's answer to an earlier try, or 0. */
static struct ruling try_once(const struct site *site, const struct gate_request *request,
                              const struct ruling_facts *facts, struct relay_query query,
                              unsigned last)
{
    const enum relay_counting counting = query.counting;

    query.is_host = last & ANSWER_IS_HOST ? 1 : 0;

    struct ruling ruling = {.request = request_at(site, request, facts, query.is_host)};

    query.is_inspected = query.name_length && rules_inspect(site->name, site->to.port);
    if (query.is_inspected || last & ANSWER_INSPECTED)
        apply_policy(&ruling, request, facts, &query);
    else if (facts && facts->outgoing)
        outgoing_clear(facts->outgoing);
    ruling.answer = relay_kernel_ask(-1, RELAY_JUDGE, &query);

    /* No body and no person will change the kernel's mind about the site. */
    if (ruling.is_provisional && ruling.answer & ANSWER_OF_SITE) {
        ruling.is_provisional = false;
        if (counting != COUNT_NOTHING)
            ruling_count(ruling_reason(&ruling), true);
    }
    return ruling;
}

struct ruling ruling_reach(const struct site *site, const struct gate_request *request,
                           const struct ruling_facts *facts, size_t bytes,
                           enum relay_counting counting)
{
    struct relay_query query = relay_kernel_query(site, counting);

    query.bytes = (__u32)bytes;
    query.names_later = site->form == FORM_ANY && site->asked_proxy;
    if (site->form == FORM_ANY) {
        memset(query.name.name, 0, sizeof(query.name.name));
        query.name_length = 0;
    }

    struct ruling ruling = try_once(site, request, facts, query, 0);

    if (ruling.answer & ANSWER_STALE)
        ruling = try_once(site, request, facts, query, ruling.answer);
    while (ruling.answer & ANSWER_STALE && control_await(POLICY_WAIT_MS))
        ruling = try_once(site, request, facts, query, ruling.answer);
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

struct notice ruling_reject(const struct site *site, enum reason reason, unsigned status,
                            const char *why)
{
    const unsigned inspected = site->form == FORM_TLS ? ANSWER_INSPECTED : 0;
    struct notice notice =
        ruling_notice(&(struct ruling){.answer = reason | inspected, .why = why}, site);

    notice.event.status = (uint16_t)status;
    notice.event.by_kernel = reason == REASON_NO_NAME; /* as it would have been, with its hint */
    ruling_count(reason, true);
    return notice;
}

bool ruling_is_audit_mode(void)
{
    return relay_kernel_ask(-1, RELAY_CHARGE, &(struct relay_query){.reason = REASON_NO_RULE}) &
           ANSWER_AUDITED;
}

static void add_policy_words(const struct ruling *ruling, struct notice *notice)
{
    const struct policy *policy = rules_policy();
    const struct policy_decision *decision = &ruling->decision.decision;

    if (decision->rule != POLICY_NO_RULE) {
        notice->rule_text = policy_rule_text(policy, decision->rule);
        notice->rule_origin = policy_rule_origin(policy, decision->rule);
    }
    if (decision->allowed || ruling->by_credentials)
        return;

    const struct hint hint = hint_for_request(policy, &ruling->request, 0);

    notice->detail = ruling->why ?: ruling->decision.why;
    notice->suggestion = hint.suggestion;
    notice->event.obstacle = hint.obstacle;
    if (hint.rule != POLICY_NO_RULE)
        notice->obstacle_rule = policy_rule_origin(policy, hint.rule);
}

static uint16_t status_for(enum reason reason)
{
    if (reason == REASON_MALFORMED)
        return STATUS_BAD_REQUEST;
    if (reason == REASON_NO_SECRET)
        return STATUS_BAD_GATEWAY;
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
        .verb = ruling->decision.verb,
    };

    if (reason == REASON_OK)
        notice.event.verdict = VERDICT_ALLOW;
    if (ruling->by_policy && !by_kernel)
        add_policy_words(ruling, &notice);
    return notice;
}
