#include "sandbox/intake/decisions.h"

#include "base/alloc.h"
#include "sandbox/controls/approvals.h"
#include "sandbox/intake/pod.h"

#define OTHER_NAMES_MAX 16

struct rule_count {
    char *rule;
    uint64_t count;
    UT_hash_handle hh;
};

static void count_rule(struct sandbox *sandbox, size_t rule, uint64_t count)
{
    AUTO_FREE char *text = policy_rule_text(sandbox->ruleset->policy, rule);
    struct rule_count *entry;

    HASH_FIND_STR(sandbox->rule_counts, text, entry);
    if (!entry) {
        entry = xcalloc(1, sizeof(*entry));
        entry->rule = TAKE_PTR(text);
        HASH_ADD_KEYPTR(hh, sandbox->rule_counts, entry->rule, strlen(entry->rule), entry);
    }
    entry->count += count;
}

uint64_t decisions_by_rule(const struct sandbox *sandbox, const char *rule)
{
    const struct rule_count *entry;

    HASH_FIND_STR(sandbox->rule_counts, rule, entry);
    return entry ? entry->count : 0;
}

void decisions_forget(struct sandbox *sandbox)
{
    struct rule_count *entry = sandbox->rule_counts;

    HASH_CLEAR(hh, sandbox->rule_counts);
    while (entry) {
        struct rule_count *next = entry->hh.next;

        free(entry->rule);
        free(entry);
        entry = next;
    }
}

static bool is_beyond_ceiling(const struct sandbox *sandbox, const struct record *record)
{
    const struct policy *policy = sandbox->ruleset->policy;

    if (!policy_has_ceiling(policy) || record->verdict == VERDICT_ALLOW)
        return false;
    if (record->layer == LAYER_DNS)
        return record->name && policy_decide_lookup(policy, record->name).beyond_ceiling;
    if (!record->address)
        return false;
    if (record->reason == REASON_INBOUND)
        return policy_inbound_veto(policy, record->address).beyond_ceiling;

    const struct policy_target target = {record->name, record->address,
                                         sandbox_is_host_address(sandbox, record->address)};
    return policy_decide(policy, &target, record->protocol, record->port).beyond_ceiling;
}

/* The other reasons are faults or limits, which matter whatever the name. */
static bool may_be_quiet(enum reason reason)
{
    return reason == REASON_NO_RULE || reason == REASON_DENY_RULE || reason == REASON_WRONG_NAME ||
           reason == REASON_LOCKDOWN || reason == REASON_LEASE_ENDED;
}

static bool is_quiet(const struct sandbox *sandbox, const struct record *record)
{
    const struct policy *policy = sandbox->ruleset->policy;

    if (!record->name || !may_be_quiet(record->reason) || record->incidental ||
        policy_quiet_rule(policy, record->name) == POLICY_NO_RULE)
        return false;
    if (record->layer == LAYER_DNS || json_object_get(record->details, "form"))
        return true;

    /* The connection gave no name, so it may have been for any name of its address. */
    const struct learned_address *entry = learned_find(&sandbox->learned, record->address);

    for (size_t i = 0; entry && i < entry->pair_count; i++)
        if (policy_quiet_rule(policy, entry->pairs[i].name->text) == POLICY_NO_RULE)
            return false;
    return true;
}

static void log_decision(struct sandbox *sandbox, const struct record *decision, size_t rule)
{
    AUTO_FREE char *origin = NULL;
    struct record record = *decision;

    if (is_quiet(sandbox, decision)) {
        record.incidental = "quiet";
        if (record.verdict == VERDICT_DENY)
            sandbox->slot->incidental += record.count;
    }
    record.beyond_ceiling = is_beyond_ceiling(sandbox, decision);
    if (rule != POLICY_NO_RULE) {
        origin = policy_rule_origin(sandbox->ruleset->policy, rule);
        record.rule = origin;
        count_rule(sandbox, rule, record.count);
    }
    sandbox_log(sandbox, &record);
}

void decisions_count(const struct sandbox *sandbox, const struct record *record)
{
    __atomic_fetch_add(&sandbox->slot->reasons[record->reason], record->count, __ATOMIC_RELAXED);
    if (record->verdict == VERDICT_AUDIT)
        __atomic_fetch_add(&sandbox->slot->audited, record->count, __ATOMIC_RELAXED);
    if (record->verdict == VERDICT_DENY && record->incidental)
        sandbox->slot->incidental += record->count;
}

void decisions_report_lookup(struct sandbox *sandbox, struct record *record, size_t rule)
{
    if (!record->count)
        record->count = 1;
    if (record->verdict != VERDICT_ASK)
        decisions_count(sandbox, record);
    log_decision(sandbox, record, rule);
}

/* Names the address as the latest lookup did, preferring a name that agrees with the verdict. */
static size_t attribute(const struct sandbox *sandbox, struct record *record)
{
    const struct learned_address *entry = learned_find(&sandbox->learned, record->address);
    const struct policy *policy = sandbox->ruleset->policy;
    struct policy_target target = {NULL, record->address,
                                   sandbox_is_host_address(sandbox, record->address)};
    struct policy_decision best = policy_decide(policy, &target, record->protocol, record->port);
    uint64_t latest = 0;

    for (size_t i = 0; entry && i < entry->pair_count; i++) {
        if (entry->pairs[i].learned_ns < latest)
            continue;
        target.name = entry->pairs[i].name->text;

        const struct policy_decision decision =
            policy_decide(policy, &target, record->protocol, record->port);
        if (decision.allowed || record->reason != REASON_OK) {
            latest = entry->pairs[i].learned_ns;
            record->name = target.name;
            best = decision;
        }
    }
    return best.reason == record->reason ? best.rule : POLICY_NO_RULE;
}

/* The rule, if any, behind the refusal of a name that came from the wire. */
static size_t attribute_named(const struct sandbox *sandbox, const struct record *record)
{
    const struct policy_target target = {.name = record->name};
    const struct policy_decision decision =
        policy_decide(sandbox->ruleset->policy, &target, record->protocol, record->port);

    return decision.reason == REASON_DENY_RULE ? decision.rule : POLICY_NO_RULE;
}

/* A peer that is admitted, or that is merely not listed, has no rule behind it. */
static size_t attribute_inbound(const struct sandbox *sandbox, const struct record *record)
{
    if (record->verdict == VERDICT_ALLOW)
        return POLICY_NO_RULE;
    return policy_inbound_veto(sandbox->ruleset->policy, record->address).rule;
}

/* Under audit no name is read from the wire, so any name of the address may be the one meant. */
static json_t *other_names(const struct sandbox *sandbox, const struct record *record)
{
    const struct learned_address *entry = learned_find(&sandbox->learned, record->address);

    if (!sandbox->spec.audit || !record->name || !entry || entry->pair_count < 2)
        return NULL;

    json_t *names = json_array();

    for (size_t i = entry->pair_count; i-- > 0 && json_array_size(names) < OTHER_NAMES_MAX;)
        if (strcmp(entry->pairs[i].name->text, record->name) != 0)
            json_array_append_new(names, json_string(entry->pairs[i].name->text));
    return json_pack("{so}", "other_names", names);
}

static void log_ip_attempt(struct sandbox *sandbox, struct record *record,
                           const struct kernel_event *event)
{
    record->address = &event->destination.address;
    record->port = event->destination.port;
    record->protocol = event->destination.protocol;
    if (event->layer != LAYER_CONNECT) {
        record->source_address = &event->source.address;
        record->source_port = event->source.port;
    }
    if (record->reason == REASON_INBOUND) {
        log_decision(sandbox, record, attribute_inbound(sandbox, record));
        return;
    }

    const size_t rule =
        record->name ? attribute_named(sandbox, record) : attribute(sandbox, record);
    AUTO_JSON json_t *details =
        event->form ? json_pack("{s:s}", "form", event->form == FORM_TLS ? "tls" : "http")
                    : other_names(sandbox, record);

    approvals_note_denial(sandbox, record);
    record->details = details;
    log_decision(sandbox, record, rule);
    record->details = NULL;
}

void decisions_report_attempt(struct sandbox *sandbox, struct record *record,
                              const struct kernel_event *event)
{
    char comm[COMM_SIZE + 1] = "";
    AUTO_FREE char *container =
        sandbox->spec.pod ? pod_container(sandbox->cgroup, event->process.cgroup) : NULL;

    memcpy(comm, event->process.comm, COMM_SIZE);
    record->container = container;
    record->pid = event->process.pid;
    record->uid = event->process.uid;
    record->comm = event->process.pid ? comm : NULL;
    if (event->reason == REASON_UNIX_SOCKET || event->reason == REASON_SOCKET_FAMILY)
        log_decision(sandbox, record, POLICY_NO_RULE);
    else
        log_ip_attempt(sandbox, record, event);
    record->comm = record->container = NULL;
}

struct record decisions_record_of(const struct kernel_event *event)
{
    return (struct record){
        .verdict = event->verdict, .reason = event->reason, .layer = event->layer, .count = 1};
}

void decisions_report_cut(struct sandbox *sandbox, const struct open_socket *socket,
                          const struct destination *to, enum reason reason)
{
    const struct kernel_event event = {
        .verdict = VERDICT_DENY,
        .reason = (uint8_t)reason,
        .layer = LAYER_PACKET,
        .destination = *to,
        .source = socket->local,
        .process = socket->state.process,
    };
    struct record record = decisions_record_of(&event);

    decisions_count(sandbox, &record);
    decisions_report_attempt(sandbox, &record, &event);
}
