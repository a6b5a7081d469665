#include "daemon/lookups/standing.h"

#include "base/clock.h"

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

void standing_find(const struct lookup_judge *judge, const char *name, struct standing *standing)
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
