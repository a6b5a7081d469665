#include "daemon/lookups/judge.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>

#include "base/clock.h"
#include "base/dns_name.h"
#include "base/inet.h"

#define ORIGINS_MAX 16

/* An answer of an ordinary size is judged in one go. */
#define STEPS_AT_LEAST 16

/* On whose behalf a name may be looked up: its own, and that of the allowed names that point to it.
 */
struct standing {
    struct policy_decision decision;
    char origins[ORIGINS_MAX][NAME_SIZE];
    size_t count;
    struct lookups_limits limits;
};

static void add_origin(const struct lookup_judge *judge, struct standing *standing,
                       const char *name, struct policy_decision decision)
{
    if (!policy_name_is_in_zone(judge->policy, name, standing->limits.zone)) {
        if (!standing->count)
            standing->decision =
                (struct policy_decision){.reason = REASON_ZONE, .rule = decision.rule};
        return;
    }
    if (!standing->count)
        standing->decision = decision;
    snprintf(standing->origins[standing->count++], NAME_SIZE, "%s", name);
}

/* `_http._tcp.NAME` stands for NAME, unless a wildcard allows it and not NAME. */
static const char *service_host(const struct policy *policy, const char *name)
{
    const char *host = policy_strip_srv_prefix(name);

    return host == name || policy_decide_lookup(policy, host).allowed ? host : name;
}

static void find_standing(const struct lookup_judge *judge, const char *name,
                          struct standing *standing)
{
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);
    size_t cursor = 0;

    standing->count = 0;
    standing->decision = (struct policy_decision){.reason = REASON_NO_RULE, .rule = POLICY_NO_RULE};
    standing->limits = judge->owner->limits ? judge->owner->limits(judge->owner->context)
                                            : (struct lookups_limits){0};
    if (!judge->policy || standing->limits.halt != REASON_OK)
        return;
    standing->decision = policy_decide_lookup(judge->policy, name);
    if (standing->decision.allowed)
        add_origin(judge, standing, service_host(judge->policy, name), standing->decision);
    else if (standing->decision.reason == REASON_DENY_RULE)
        return;

    /* An alias outlives a reload, so its origin is judged again at each use. */
    while (standing->count < ORIGINS_MAX) {
        const char *origin = lookup_aliases_next(&judge->aliases, name, now, &cursor);

        if (!origin)
            break;

        const struct policy_decision decision = policy_decide_lookup(judge->policy, origin);

        if (decision.allowed)
            add_origin(judge, standing, origin, decision);
    }
}

static struct lookup_report denial(const struct dns_question *question, enum reason reason)
{
    return (struct lookup_report){.verdict = VERDICT_DENY,
                                  .reason = reason,
                                  .rule = POLICY_NO_RULE,
                                  .name = question->name,
                                  .type = question->type,
                                  .merged = question->merged};
}

/* A client tries its search domains first, and would never get past one that is held. */
static bool should_ask(const struct lookup_judge *judge, const struct dns_question *question,
                       const struct standing *standing)
{
    return !standing->count && standing->decision.reason == REASON_ASK && !judge->audit &&
           judge->owner->ask && !dns_name_is_reverse(question->name) &&
           !lookup_reports_is_expansion(&judge->reports, question->name);
}

static enum dns_outcome hold(struct lookup_judge *judge, const struct dns_question *question,
                             const struct standing *standing)
{
    const struct lookups_request request = judge->owner->ask(
        judge->owner->context, policy_strip_srv_prefix(question->name), standing->decision.rule);
    struct lookup_report report =
        denial(question, request.state == REQUEST_NO_ROOM ? REASON_NO_RESOURCES : REASON_ASK);

    report.rule = standing->decision.rule;
    memcpy(report.request_id, request.id, sizeof(request.id));
    if (request.state == REQUEST_WAITING)
        report.verdict = VERDICT_ASK;
    if (question->kind != DNS_QUESTION_RECONSIDER)
        lookup_reports_add(&judge->reports, &report);
    if (request.state != REQUEST_WAITING)
        return DNS_OUTCOME_DENY;
    return question->kind == DNS_QUESTION_OVER_QUOTA || dns_question_has_answer(question)
               ? DNS_OUTCOME_FAIL
               : DNS_OUTCOME_HOLD;
}

/* Queries leave from the daemon's namespace, which must not lend the sandbox a way out. */
static bool has_source(const struct lookups_owner *owner, const struct dns_ruling *ruling)
{
    return ruling->neighbours.count || !owner->reaches_dns ||
           owner->reaches_dns(owner->context, &ruling->servers);
}

static enum dns_outcome admit(struct lookup_judge *judge, const struct dns_question *question,
                              const struct standing *standing, const struct dns_ruling *ruling)
{
    struct lookup_report report = denial(question, REASON_NO_RULE);
    const bool is_allowed = standing->count;
    const bool asks = should_ask(judge, question, standing);

    if (standing->limits.halt != REASON_OK) {
        report.reason = standing->limits.halt;
        lookup_reports_add(&judge->reports, &report);
        return DNS_OUTCOME_DENY;
    }
    if ((is_allowed || asks || judge->audit) && !dns_type_is_forwarded(question->type)) {
        report.incidental = LOOKUP_QUERY_TYPE;
        lookup_reports_add(&judge->reports, &report);
        return DNS_OUTCOME_WITHHOLD;
    }
    if ((is_allowed || asks || judge->audit) && !has_source(judge->owner, ruling)) {
        report.reason = REASON_NO_ROUTE;
        lookup_reports_add(&judge->reports, &report);
        return DNS_OUTCOME_FAIL;
    }
    if (asks)
        return hold(judge, question, standing);
    if ((is_allowed || judge->audit) && question->kind == DNS_QUESTION_OVER_QUOTA) {
        report.reason = REASON_NO_RESOURCES;
        lookup_reports_add(&judge->reports, &report);
        return DNS_OUTCOME_FAIL;
    }
    report.reason = standing->decision.reason;
    report.rule = standing->decision.rule;
    if (is_allowed) {
        report.verdict = VERDICT_ALLOW;
        lookup_reports_add(&judge->reports, &report);
        lookup_reports_note_yield(&judge->reports, question->name, question->type, LOOKUP_PENDING);
        return DNS_OUTCOME_PROCEED;
    }
    report.verdict = judge->audit ? VERDICT_AUDIT : VERDICT_DENY;
    if (!judge->audit || question->kind != DNS_QUESTION_READMIT)
        lookup_reports_add_denied(&judge->reports, report, judge->policy);
    return judge->audit ? DNS_OUTCOME_PROCEED : DNS_OUTCOME_DENY;
}

/*
 * A client may give the name that it asked for on the wire, or the end of the CNAME chain. The
 * origin comes last, since events name an address by its latest name.
 */
static int learn_for(const struct lookups_owner *owner, const struct dns_question *question,
                     const struct policy_target *origin)
{
    const char *const aliases[] = {
        question->target_count ? question->targets[question->target_count - 1] : origin->name,
        question->name,
    };
    int result = 0;

    for (size_t i = 0; i < ARRAY_SIZE(aliases) && result == 0; i++)
        if (strcmp(aliases[i], origin->name) != 0 && dns_name_is_plain(aliases[i]))
            result = owner->learn(owner->context, aliases[i], origin->name, origin->address,
                                  question->ttl);
    return result
               ?: owner->learn(owner->context, origin->name, NULL, origin->address, question->ttl);
}

/* Learns the address under each origin that may reach it. Returns how many, or a negative errno. */
static int open_address(const struct lookup_judge *judge, const struct dns_question *question,
                        const struct standing *standing, struct policy_target target)
{
    int opened = 0;

    for (size_t i = 0; i < standing->count; i++) {
        target.name = standing->origins[i];
        target.in_hosts =
            judge->owner->in_hosts &&
            judge->owner->in_hosts(judge->owner->context, target.name, target.address);

        CLEANUP(portmap_clear) struct portmap ports = policy_ports(judge->policy, &target);

        if (!portmap_allows_any(&ports))
            continue;

        const int result = learn_for(judge->owner, question, &target);

        if (result < 0)
            return result;
        opened++;
    }
    return opened;
}

/* Why the address is closed, judged on a port that the name would open at a public address. */
static struct policy_decision explain_closed(const struct policy *policy,
                                             const struct policy_target *target)
{
    CLEANUP(portmap_clear)
    struct portmap ports = policy_ports(policy, &(struct policy_target){.name = target->name});
    uint32_t point = PORT_POINT(IPPROTO_TCP, HTTPS_PORT);

    for (size_t i = 0; i < ports.count; i++)
        if (ports.spans[i].action == ACTION_ALLOW)
            point = ports.spans[i].last;
    return policy_decide(policy, target, point >> 16, point & UINT16_MAX);
}

/* Reports an address that no rule opens. Returns whether the workload still gets it. */
static bool report_closed(struct lookup_judge *judge, const struct dns_question *question,
                          const struct standing *standing, struct policy_target target)
{
    struct lookup_report report = denial(question, REASON_METADATA);

    report.address = target.address;
    if (policy_guard(target.address, target.is_host) != ADDRESS_METADATA) {
        if (!standing->count)
            return true; /* under audit; the lookup itself was reported */
        target.name = standing->origins[0];

        const struct policy_decision decision = explain_closed(judge->policy, &target);

        if (decision.allowed)
            return judge->audit; /* by a reload in the middle of the answer */
        report.verdict = judge->audit ? VERDICT_AUDIT : VERDICT_DENY;
        report.reason = decision.reason;
        report.rule = decision.rule;
    }
    lookup_reports_add_withheld(&judge->reports, report);
    return report.verdict == VERDICT_AUDIT;
}

/*
 * Under audit, a name that no rule allows still claims its addresses, which opens nothing and lets
 * the events of its connections name it. An SRV target claims them for the service's host.
 */
static void claim_address(const struct lookup_judge *judge, const struct dns_question *question,
                          const struct standing *standing, const struct policy_target *target)
{
    size_t cursor = 0;
    const char *name = standing->count ? standing->origins[0]
                                       : lookup_aliases_next(&judge->aliases, question->name,
                                                             clock_ns(CLOCK_BOOTTIME), &cursor);

    judge->owner->learn(judge->owner->context, name ? name : question->name, NULL, target->address,
                        question->ttl);
}

/* An answer while it is judged. */
struct vetting {
    struct lookup_judge *judge;
    const struct dns_question *question;
    const struct standing *standing;
    struct dns_ruling *ruling;
};

static struct policy_target target_at(const struct vetting *vetting, size_t index)
{
    const struct lookups_owner *owner = vetting->judge->owner;
    const struct address *address = &vetting->question->addresses[index];

    return (struct policy_target){.address = address,
                                  .is_host = owner->is_host(owner->context, address)};
}

/* Marks the address as dropped if no rule opens it. */
static enum dns_outcome vet_address(const struct vetting *vetting, size_t index)
{
    const struct dns_question *question = vetting->question;
    const struct policy_target target = target_at(vetting, index);
    const int opened = open_address(vetting->judge, question, vetting->standing, target);

    if (opened == -EAGAIN && question->kind != DNS_QUESTION_LAST_ANSWER)
        return DNS_OUTCOME_LATER;
    if (opened < 0) {
        struct lookup_report report = denial(question, REASON_NO_RESOURCES);

        report.address = target.address;
        lookup_reports_add(&vetting->judge->reports, &report);
        return DNS_OUTCOME_FAIL;
    }
    if (!opened)
        dns_address_set_add(&vetting->ruling->dropped, index);
    return DNS_OUTCOME_PROCEED;
}

static void settle_dropped(const struct vetting *vetting, size_t index)
{
    if (!dns_address_set_has(&vetting->ruling->dropped, index))
        return;

    const struct policy_target target = target_at(vetting, index);

    /* What is reported is not cached, so that every attempt is counted. */
    vetting->ruling->cacheable = false;
    if (report_closed(vetting->judge, vetting->question, vetting->standing, target)) {
        claim_address(vetting->judge, vetting->question, vetting->standing, &target);
        dns_address_set_remove(&vetting->ruling->dropped, index);
    }
}

static void add_aliases(const struct vetting *vetting, const char *target)
{
    const struct dns_question *question = vetting->question;
    const struct standing *standing = vetting->standing;
    struct lookup_aliases *aliases = &vetting->judge->aliases;
    const char *host = policy_strip_srv_prefix(question->name);
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);

    if (!dns_name_is_plain(target))
        return;
    if (!standing->count && host != question->name)
        lookup_aliases_add(aliases, target, host, now, question->ttl);

    /* If one is evicted, a cached answer would go on naming a target that cannot be looked up. */
    for (size_t i = 0; i < standing->count; i++)
        vetting->ruling->flush |=
            lookup_aliases_add(aliases, target, standing->origins[i], now, question->ttl);
}

static void note_yield(const struct vetting *vetting)
{
    const struct dns_question *question = vetting->question;
    enum lookup_yield yield = LOOKUP_NO_ADDRESS;

    for (size_t i = 0; i < question->address_count; i++)
        if (!dns_address_set_has(&vetting->ruling->dropped, i))
            yield = LOOKUP_USABLE;
    lookup_reports_note_yield(&vetting->judge->reports, question->name, question->type, yield);
    if (!question->stray)
        return;

    struct lookup_report report = denial(question, REASON_WRONG_OWNER);

    report.address = question->stray;
    lookup_reports_add_withheld(&vetting->judge->reports, report);
    vetting->ruling->cacheable = false;
}

/*
 * Opens every address before it reports any, so that an answer which has to wait for room can start
 * again with no event twice.
 */
static bool vet_answer(const struct vetting *vetting, size_t *step, uint64_t deadline)
{
    const struct dns_question *question = vetting->question;
    const struct policy *policy = vetting->judge->policy;
    struct dns_ruling *ruling = vetting->ruling;
    const size_t count = question->address_count;

    /* The kernel can enter a zone at any moment, and tells no one. */
    if (*step == 0)
        ruling->cacheable = vetting->standing->count &&
                            (!policy_has_zones(policy) || vetting->standing->limits.zone);
    ruling->outcome = DNS_OUTCOME_PROCEED;
    while (*step <= 2 * count + question->target_count) {
        if (*step < count)
            ruling->outcome = vet_address(vetting, *step);
        else if (*step == count)
            note_yield(vetting);
        else if (*step <= 2 * count)
            settle_dropped(vetting, *step - count - 1);
        else
            add_aliases(vetting, question->targets[*step - 2 * count - 1]);
        if (ruling->outcome != DNS_OUTCOME_PROCEED)
            break;
        if (++*step % STEPS_AT_LEAST == 0 && clock_ns(CLOCK_MONOTONIC) >= deadline)
            return false;
    }
    return true;
}

/* Loopback needs no rule, since a sandbox always reaches its own listeners. */
static bool answer_localhost(const struct lookup_judge *judge, const struct dns_question *question,
                             const struct standing *standing, struct dns_ruling *ruling)
{
    const struct lookups_owner *owner = judge->owner;

    if (!dns_name_is_localhost(question->name) || ruling->neighbours.count)
        return false;
    ruling->neighbours = (struct dns_neighbours){
        2, {address_from_v4(htonl(INADDR_LOOPBACK)), inet_from_bytes(AF_INET6, &in6addr_loopback)}};
    for (size_t i = 0; i < ruling->neighbours.count; i++) {
        const struct address *address = &ruling->neighbours.list[i];

        open_address(judge, question, standing,
                     (struct policy_target){.address = address,
                                            .is_host = owner->is_host(owner->context, address)});
    }
    return true;
}

/* Tells the sandbox only what its own lookup has told it. */
static bool answer_reverse(const struct lookup_judge *judge, const struct dns_question *question,
                           const struct standing *standing, struct dns_ruling *ruling)
{
    const struct lookups_owner *owner = judge->owner;
    const char *name = NULL;
    struct address address;

    if (question->type != DNS_TYPE_PTR || !dns_name_parse_reverse(question->name, &address))
        return false;
    if (address_is_loopback(&address))
        name = "localhost";
    else if (!standing->count && standing->limits.halt == REASON_OK && owner->learned_name)
        name = owner->learned_name(owner->context, &address);
    if (name)
        snprintf(ruling->pointer, sizeof(ruling->pointer), "%s", name);
    return name;
}

bool lookup_judge_rule(struct lookup_judge *judge, const struct dns_question *question,
                       struct dns_ruling *ruling, size_t *step, uint64_t deadline)
{
    struct standing standing;

    if (question->kind == DNS_QUESTION_MALFORMED || !dns_name_is_plain(question->name)) {
        const struct lookup_report report = denial(question, REASON_MALFORMED);

        lookup_reports_add(&judge->reports, &report);
        ruling->outcome = DNS_OUTCOME_DENY;
        return true;
    }

    if (question->kind == DNS_QUESTION_NO_ANSWER) {
        struct lookup_report report = denial(question, REASON_NO_ANSWER);

        report.verdict = VERDICT_ALLOW;
        lookup_reports_add(&judge->reports, &report);
        ruling->outcome = DNS_OUTCOME_FAIL;
        return true;
    }

    /* The policy may have changed since the query was admitted, if it ever was. */
    find_standing(judge, question->name, &standing);
    if (dns_question_has_answer(question) && standing.limits.halt == REASON_OK &&
        (standing.count || judge->audit))
        return vet_answer(&(struct vetting){judge, question, &standing, ruling}, step, deadline);
    if (standing.decision.reason != REASON_DENY_RULE &&
        (answer_localhost(judge, question, &standing, ruling) ||
         answer_reverse(judge, question, &standing, ruling)))
        ruling->outcome = DNS_OUTCOME_LOCAL;
    else
        ruling->outcome = admit(judge, question, &standing, ruling);
    return true;
}

void lookup_judge_clear(struct lookup_judge *judge)
{
    lookup_reports_reset(&judge->reports);
    lookup_aliases_clear(&judge->aliases);
}
