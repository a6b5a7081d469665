#include "sandbox/decisions.h"

#include <bpf/libbpf.h>
#include <sys/param.h>

#include "sandbox/approvals.h"
#include "sandbox/connections.h"
#include "sandbox/executables.h"
#include "sandbox/folds.h"
#include "sandbox/pod.h"
#include "util/alloc.h"
#include "util/clock.h"

/* libbpf reads the ring until it is empty, which a flood never lets it be. */
#define EVENTS_AT_A_TIME 1024
#define RING_CAPACITY 65536
#define OTHER_NAMES_MAX 16
#define PERIOD_NS (400 * NS_PER_MS)

/* A fold or a loss comes at most a second after traffic on the ring, and then the daemon rests. */
#define PERIODS_AFTER_TRAFFIC 4

struct decisions {
    struct ring_buffer *ring;
    struct event *readable;
    struct event *period_end;
    unsigned periods_left;
    struct executables *executables;
    size_t allowance;
    uint64_t boot_time_ns; /* on the real-time clock */
};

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

    const struct policy_target target = {record->name, record->address,
                                         sandbox_is_host_address(sandbox, record->address)};
    return record->reason != REASON_INBOUND &&
           policy_decide(policy, &target, record->protocol, record->port).beyond_ceiling;
}

static void log_decision(struct sandbox *sandbox, const struct record *decision, size_t rule)
{
    AUTO_FREE char *origin = NULL;
    struct record record = *decision;

    record.beyond_ceiling = is_beyond_ceiling(sandbox, decision);
    if (rule != POLICY_NO_RULE) {
        origin = policy_rule_origin(sandbox->ruleset->policy, rule);
        record.rule = origin;
        count_rule(sandbox, rule, record.count);
    }
    sandbox_log(sandbox, &record);
}

/* The kernel counts its own decisions. This adds one of the daemon's to the same counters. */
static void count_decision(const struct sandbox *sandbox, const struct record *record)
{
    __atomic_fetch_add(&sandbox->slot->reasons[record->reason], record->count, __ATOMIC_RELAXED);
    if (record->verdict == VERDICT_AUDIT)
        __atomic_fetch_add(&sandbox->slot->audited, record->count, __ATOMIC_RELAXED);
    if (record->verdict == VERDICT_DENY && json_object_get(record->details, "incidental"))
        sandbox->slot->incidental += record->count;
}

void decisions_report_lookup(struct sandbox *sandbox, struct record *record, size_t rule)
{
    if (!record->count)
        record->count = 1;
    if (record->verdict != VERDICT_ASK)
        count_decision(sandbox, record);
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
        if (decision.allowed || record->reason != REASON_RULE) {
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

static void log_attempt(struct sandbox *sandbox, struct record *record,
                        const struct kernel_event *event)
{
    char comm[COMM_SIZE + 1] = "";
    AUTO_FREE char *container =
        sandbox->spec.pod ? pod_container(sandbox->cgroup, event->process.cgroup) : NULL;

    record->container = container;
    memcpy(comm, event->process.comm, COMM_SIZE);
    record->address = &event->destination.address;
    record->port = event->destination.port;
    record->protocol = event->destination.protocol;
    if (event->layer != LAYER_CONNECT) {
        record->source_address = &event->source.address;
        record->source_port = event->source.port;
    }
    record->pid = event->process.pid;
    record->uid = event->process.uid;
    record->comm = event->process.pid ? comm : NULL;
    if (event->process.pid && event->time_ns)
        record->exe =
            executables_find(sandbox->all->decisions->executables, &event->process, event->time_ns);

    const size_t rule =
        record->name ? attribute_named(sandbox, record) : attribute(sandbox, record);
    AUTO_JSON json_t *details =
        event->form ? json_pack("{s:s}", "form", event->form == FORM_TLS ? "tls" : "http")
                    : other_names(sandbox, record);

    approvals_note_denial(sandbox, record);
    record->details = details;
    log_decision(sandbox, record, rule);
    record->details = NULL;
    record->comm = record->container = NULL;
}

static struct record record_of(const struct kernel_event *event)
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
    struct record record = record_of(&event);

    count_decision(sandbox, &record);
    log_attempt(sandbox, &record, &event);
}

static int on_event(void *context, void *data, size_t size)
{
    struct sandboxes *all = context;
    const struct kernel_event *event = data;
    struct sandbox *sandbox = size >= sizeof(*event) && event->sandbox.slot < MAX_SANDBOXES
                                  ? all->by_slot[event->sandbox.slot]
                                  : NULL;

    if (sandbox && sandbox->ref.id == event->sandbox.id && event->reason < REASON_COUNT) {
        struct record record = record_of(event);
        char name[NAME_SIZE] = "";

        if (size >= sizeof(struct named_event)) {
            memcpy(name, ((const struct named_event *)data)->name, sizeof(name) - 1);
            record.name = name;
        }
        record.time = all->decisions->boot_time_ns + event->time_ns;
        if (!event->is_repeat)
            log_attempt(sandbox, &record, event);

        /* A source that was added a moment ago is local by the time of the retransmission. */
        if (event->socket && !(event->reason == REASON_FORGED_SOURCE &&
                               sandbox_is_local_address(sandbox, &event->source.address)))
            connections_doom(sandbox, event->socket);
    }
    return --all->decisions->allowance ? 0 : -EAGAIN;
}

static void read_clocks(struct decisions *decisions)
{
    decisions->boot_time_ns = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME);
}

static void consume(struct decisions *decisions, size_t allowance)
{
    read_clocks(decisions);
    decisions->allowance = allowance;
    ring_buffer__consume(decisions->ring);
}

static void log_fold(struct sandbox *sandbox, const struct fold_key *key, const struct fold *fold)
{
    const uint64_t boot_time_ns = sandbox->all->decisions->boot_time_ns;
    const struct kernel_event event = {
        .time_ns = fold->first_ns,
        .verdict = key->verdict,
        .reason = key->reason,
        .layer = key->layer,
        .destination = key->destination,
        .source.address = key->source,
        .process = key->process,
    };
    struct record record = record_of(&event);

    record.count = fold->count;
    record.time = boot_time_ns + fold->first_ns;
    record.last_time = boot_time_ns + MAX(fold->first_ns, fold->last_ns);
    log_attempt(sandbox, &record, &event);
}

static void report_loss(const struct sandbox *sandbox)
{
    struct sandbox_slot *slot = sandbox->slot;
    const uint64_t lost = __atomic_load_n(&slot->lost, __ATOMIC_RELAXED);
    struct record record = {.type = RECORD_LOST, .count = lost - slot->lost_reported};

    if (!record.count)
        return;
    sandbox_log(sandbox, &record);
    slot->lost_reported = lost;
}

static void start_period(const struct decisions *decisions)
{
    const struct timeval delay = clock_timeval(PERIOD_NS);

    if (!evtimer_pending(decisions->period_end, NULL))
        evtimer_add(decisions->period_end, &delay);
}

static void expect_more(struct decisions *decisions)
{
    decisions->periods_left = PERIODS_AFTER_TRAFFIC;
    start_period(decisions);
}

static void on_period_end(evutil_socket_t fd, short what, void *context)
{
    struct sandboxes *all = context;

    (void)fd, (void)what;
    read_clocks(all->decisions);
    folds_collect(all, NULL, log_fold);
    for (const struct sandbox *sandbox = all->list; sandbox; sandbox = sandbox->next)
        report_loss(sandbox);
    if (--all->decisions->periods_left)
        start_period(all->decisions);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    consume(context, EVENTS_AT_A_TIME);
    expect_more(context);
}

void decisions_drain(struct sandbox *sandbox)
{
    consume(sandbox->all->decisions, RING_CAPACITY);
    folds_collect(sandbox->all, sandbox, log_fold);
    report_loss(sandbox);
    expect_more(sandbox->all->decisions);
}

int decisions_open(struct sandboxes *all, struct error *error)
{
    const int map = all->kernel.maps[MAP_EVENTS];
    struct ring_buffer *ring = ring_buffer__new(map, on_event, all, NULL);

    if (!ring)
        return error_errno(error, -errno, "cannot open the ring of events");

    struct decisions *decisions = xcalloc(1, sizeof(*decisions));
    decisions->ring = ring;
    decisions->readable = event_new(all->loop, map, EV_READ | EV_PERSIST, on_readable, decisions);
    decisions->period_end = evtimer_new(all->loop, on_period_end, all);
    decisions->executables = executables_new();
    all->decisions = decisions;
    expect_more(decisions);
    if (event_add(decisions->readable, NULL) < 0)
        return error_set(error, -ENOMEM, "cannot follow the ring of events");
    return 0;
}

void decisions_close(struct sandboxes *all)
{
    AUTO_FREE struct decisions *decisions = TAKE_PTR(all->decisions);

    if (!decisions)
        return;
    event_free(decisions->readable);
    event_free(decisions->period_end);
    free(decisions->executables);
    ring_buffer__free(decisions->ring);
}
