#include "daemon/intake/hints.h"

#include "base/dns_name.h"
#include "daemon/hosts.h"
#include "daemon/relay/proxy.h"

/* The other reasons are faults, halts and limits, in which no allow rule has a say. */
static bool is_about_rules(enum reason reason)
{
    return reason == REASON_NO_RULE || reason == REASON_DENY_RULE || reason == REASON_PRIVATE ||
           reason == REASON_FOREIGN_LISTENER || reason == REASON_RAW_SOCKET ||
           reason == REASON_WRONG_NAME || reason == REASON_NO_NAME || reason == REASON_ASK;
}

static struct attempt attempt_of(const struct sandbox *sandbox, const struct record *record)
{
    struct attempt attempt = {
        .target = {.name = record->name, .address = record->address},
        .protocol = record->protocol,
        .port = record->port,
        .wire = record->reason == REASON_NO_NAME ? WIRE_NAMELESS : WIRE_UNKNOWN,
        .needs_address_rule =
            record->reason == REASON_RAW_SOCKET || record->reason == REASON_FOREIGN_LISTENER,
        .zone = sandbox_zone(sandbox),
    };

    if (record->address)
        attempt.target = hosts_target(sandbox, record->name, record->address);
    /* The kernel also knows the addresses that are the host's only by a route. */
    attempt.target.is_host =
        record->address && (slot_is_host_address(&sandbox->slot, record->address) ||
                            (record->reason == REASON_PRIVATE &&
                             policy_guard(record->address, false) == ADDRESS_PUBLIC));
    return attempt;
}

static struct hint hint_named_on_wire(const struct sandbox *sandbox, const struct record *record,
                                      struct attempt attempt)
{
    const struct learned_pair *pair =
        learned_find_named(&sandbox->generation.learned, record->address, record->name);

    attempt.wire = record->form == FORM_TLS ? WIRE_TLS : WIRE_HTTP;
    attempt.is_checked = true;

    /* A rule that spells such a name out makes an entry for it. */
    attempt.target.in_hosts |=
        dns_name_is_localhost(record->name) && address_is_loopback(record->address);
    if (pair && record->reason != REASON_DENY_RULE)
        attempt.target.name = learned_subject(pair);
    else if (!hint_is_plain_name(record->name))
        attempt.target.name = NULL;

    struct hint hint = hint_for(sandbox_policy(sandbox), &attempt);

    /* The program has the address from elsewhere, and would not look the name up next time. */
    if (!pair && !attempt.target.in_hosts && attempt.target.name && !hint.obstacle) {
        hint_clear(&hint);
        hint.obstacle = OBSTACLE_NO_LOOKUP;
    }
    return hint;
}

/* `ping` may use a raw socket, so a name rule is only for where the ceiling leaves no other. */
static struct hint hint_portless(const struct policy *policy, struct attempt attempt)
{
    attempt.needs_address_rule = true;

    const struct hint hint = hint_for(policy, &attempt);

    attempt.needs_address_rule = false;
    return hint.obstacle == OBSTACLE_CEILING ? hint_for(policy, &attempt) : hint;
}

struct hint hints_for_denial(const struct sandbox *sandbox, const struct record *record)
{
    const struct policy *policy = sandbox_policy(sandbox);
    struct hint hint = {.rule = POLICY_NO_RULE};

    if (record->verdict == VERDICT_ALLOW || record->incidental)
        return hint;
    if (record->reason == REASON_INBOUND &&
        policy_inbound_veto(policy, record->address).beyond_ceiling)
        hint.obstacle = OBSTACLE_CEILING;
    if (!is_about_rules(record->reason))
        return hint;

    if (proxy_is_other(sandbox, record->name, record->address, record->port))
        return (struct hint){.obstacle = OBSTACLE_PROXY, .rule = POLICY_NO_RULE};

    /* A proxy carries only TCP to a name, and a stand-in is no address to write a rule for. */
    if (record->address && sandbox->slot.pinned->has_stand_ins &&
        address_is_stand_in(record->address) &&
        (record->protocol != IPPROTO_TCP || !hint_is_plain_name(record->name)))
        return hint;

    const struct attempt attempt = attempt_of(sandbox, record);

    if (record->form && record->name && record->address)
        return hint_named_on_wire(sandbox, record, attempt);
    if (attempt.protocol && !attempt.port && !attempt.needs_address_rule)
        return hint_portless(policy, attempt);
    return hint_for(policy, &attempt);
}
