/* Describes a sandbox as JSON. */
#include "base/clock.h"
#include "base/inet.h"
#include "sandbox/controls/halt.h"
#include "sandbox/enforcement/target.h"
#include "sandbox/intake/decisions.h"
#include "sandbox/intake/intake.h"
#include "sandbox/maps/addresses.h"

/* Past this many, only the rules that have decided something are listed. */
#define MAX_IDLE_RULES 1000

static json_int_t counter(const __u64 *value)
{
    return (json_int_t)__atomic_load_n(value, __ATOMIC_RELAXED);
}

static json_t *totals(const struct sandbox_slot *slot)
{
    const json_int_t audited = counter(&slot->audited);
    json_int_t refused = 0;

    for (size_t reason = REASON_OK + 1; reason < REASON_SLOTS; reason++)
        refused += counter(&slot->reasons[reason]);
    return json_pack("{s:I, s:I, s:I, s:I, s:I}", "allowed", counter(&slot->reasons[REASON_OK]),
                     "denied", refused - audited, "incidental", counter(&slot->incidental),
                     "audited", audited, "lost", counter(&slot->lost));
}

static json_t *member_or_empty(const struct sandbox *sandbox, const char *key)
{
    const json_t *member = json_object_get(sandbox->spec.json, key);

    return member ? json_deep_copy(member) : json_object();
}

json_t *sandbox_summary(struct sandbox *sandbox)
{
    const struct sandbox_spec *spec = &sandbox->spec;
    const struct policy *policy = sandbox->ruleset->policy;

    json_t *summary =
        json_pack("{s:s, s:s, s:s, s:s, s:s, s:s, s:I, s:o, s:o, s:I, s:o, s:b, s:s*}", "name",
                  spec->name, "id", sandbox->id, "kind", spec->kind, "target", spec->target, "mode",
                  spec->audit ? "audit" : "enforce", "policy", policy_digest(policy), "rule_count",
                  (json_int_t)policy_rule_count(policy), "sources",
                  member_or_empty(sandbox, "sources"), "labels", member_or_empty(sandbox, "labels"),
                  "created", (json_int_t)sandbox->created, "totals", totals(sandbox->slot),
                  "ceiling", policy_has_ceiling(policy), "damage", sandbox->damage);

    halt_describe(sandbox, summary);
    return summary;
}

static json_t *reasons(const struct sandbox_slot *slot)
{
    json_t *counts = json_object();

    for (int reason = 0; reason < REASON_COUNT; reason++)
        if (counter(&slot->reasons[reason]))
            json_object_set_new(counts, reason_name(reason),
                                json_integer(counter(&slot->reasons[reason])));
    return counts;
}

static json_t *rules(const struct sandbox *sandbox)
{
    const struct policy *policy = sandbox->ruleset->policy;
    json_t *list = json_array();

    for (size_t i = 0; i < policy_rule_count(policy); i++) {
        AUTO_FREE char *text = policy_rule_text(policy, i);
        const uint64_t count = decisions_by_rule(sandbox, text);

        if (count || i < MAX_IDLE_RULES) {
            AUTO_FREE char *origin = policy_rule_origin(policy, i);

            json_array_append_new(list, json_pack("{s:s, s:s, s:I}", "rule", text, "origin", origin,
                                                  "count", (json_int_t)count));
        }
    }
    return list;
}

static json_t *learned(const struct sandbox *sandbox)
{
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);
    json_t *list = json_array();

    for (const struct learned_address *entry = sandbox->learned.addresses; entry;
         entry = entry->hh.next) {
        const uint64_t expiry = addresses_expiry(sandbox, entry);
        const uint64_t seconds = expiry > now ? (expiry - now - 1) / NS_PER_SECOND + 1 : 0;

        for (size_t i = 0; i < entry->pair_count; i++)
            json_array_append_new(list,
                                  json_pack("{s:s, s:s, s:I}", "name", entry->pairs[i].name->text,
                                            "address", inet_format(&entry->address).text,
                                            "expires_in", (json_int_t)seconds));
    }
    return list;
}

static json_t *upstreams(const struct lookups *lookups)
{
    const struct dns_servers servers =
        lookups ? lookups_upstreams(lookups) : (struct dns_servers){0};
    json_t *list = json_array();

    for (size_t i = 0; i < servers.count; i++) {
        const struct destination *server = &servers.list[i];

        json_array_append_new(
            list, json_string(inet_format_endpoint(&server->address, server->port).text));
    }
    return list;
}

json_t *sandbox_status(struct sandbox *sandbox)
{
    const struct lookups *lookups = sandbox->network.lookups;

    intake_drain(sandbox);
    eventlog_flush(sandbox->all->log);

    json_t *status = sandbox_summary(sandbox);
    json_object_update_new(status, json_pack("{s:o, s:{s:i, s:o}, s:o, s:o, s:o, s:o}", "layers",
                                             sandbox->target->layers(sandbox), "resolver", "port",
                                             lookups ? sandbox->slot->dns_port : 0, "upstreams",
                                             upstreams(lookups), "not_covered",
                                             sandbox->target->gaps(sandbox), "reasons",
                                             reasons(sandbox->slot), "rules", rules(sandbox),
                                             "learned", learned(sandbox)));
    controls_describe(sandbox, status);
    return status;
}
