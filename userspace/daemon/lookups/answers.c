#include "daemon/lookups/answers.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>

#include "base/clock.h"
#include "base/dns_name.h"

/* An answer of an ordinary size is judged in one go. */
#define STEPS_AT_LEAST 16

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

int answers_open_address(const struct lookup_judge *judge, const struct dns_question *question,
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
    struct lookup_report report = lookup_report_denial(question, REASON_METADATA);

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
    const int opened = answers_open_address(vetting->judge, question, vetting->standing, target);

    if (opened == -EAGAIN && question->kind != DNS_QUESTION_LAST_ANSWER)
        return DNS_OUTCOME_LATER;
    if (opened < 0) {
        struct lookup_report report = lookup_report_denial(question, REASON_NO_RESOURCES);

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

    struct lookup_report report = lookup_report_denial(question, REASON_WRONG_OWNER);

    report.address = question->stray;
    lookup_reports_add_withheld(&vetting->judge->reports, report);
    vetting->ruling->cacheable = false;
}

/*
 * Opens every address before it reports any, so that an answer which has to wait for room can start
 * again with no event twice.
 */
bool answers_vet(const struct vetting *vetting, size_t *step, uint64_t deadline)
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
