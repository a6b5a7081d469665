#include "workers/export/exposition.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "sandbox/usage.h"

/* The samples of one metric have to come together. */
struct family {
    struct evbuffer *out;
    const char *name;
};

struct label {
    const char *name;
    const char *value; /* NULL leaves it out */
};

static struct family begin(struct evbuffer *out, const char *type, const char *name,
                           const char *help)
{
    evbuffer_add_printf(out, "# HELP egressctl_%s %s\n# TYPE egressctl_%s %s\n", name, help, name,
                        type);
    return (struct family){out, name};
}

/* No value needs escaping: each is a constant or a sandbox's name, whose characters are few. */
static void put_two(struct family family, struct label first, struct label second, uint64_t value)
{
    const struct label labels[] = {first, second};
    char separator = '{';

    evbuffer_add_printf(family.out, "egressctl_%s", family.name);
    for (size_t i = 0; i < ARRAY_SIZE(labels); i++)
        if (labels[i].value)
            evbuffer_add_printf(family.out, "%c%s=\"%s\"", TAKE(separator, ','), labels[i].name,
                                labels[i].value);
    evbuffer_add_printf(family.out, "%s %" PRIu64 "\n", separator == ',' ? "}" : "", value);
}

static void put_one(struct family family, const char *label, const char *text, uint64_t value)
{
    put_two(family, (struct label){label, text}, (struct label){0}, value);
}

static void put(struct family family, uint64_t value)
{
    put_one(family, NULL, NULL, value);
}

/* `sandbox` is NULL for the host. */
static void put_verdicts(struct family family, const char *sandbox,
                         const struct usage_counters *counters)
{
    const struct label owner = {"sandbox", sandbox};

    put_two(family, owner, (struct label){"verdict", "allow"}, counters->allowed);
    put_two(family, owner, (struct label){"verdict", "deny"}, counters->denied);
    put_two(family, owner, (struct label){"verdict", "audit"}, counters->audited);
}

/* The host has its zeros too, so that increase() sees the first of each reason. */
static void put_reasons(struct family family, const char *sandbox,
                        const struct usage_counters *counters)
{
    for (int reason = 0; reason < REASON_COUNT; reason++)
        if (counters->reasons[reason] || !sandbox)
            put_two(family, (struct label){"sandbox", sandbox},
                    (struct label){"reason", reason_name(reason)}, counters->reasons[reason]);
}

static void write_sandboxes(const struct sandboxes *all, struct evbuffer *out)
{
    AUTO_FREE struct sandbox_usage *each = NULL;
    size_t count = 0;
    struct family family;

    for (const struct sandbox *sandbox = NULL; (sandbox = sandboxes_next(all, sandbox));)
        APPEND(each, count, usage_of_sandbox(sandbox));

    family = begin(out, "counter", "sandbox_verdicts_total", "A sandbox's decisions by verdict.");
    for (size_t i = 0; i < count; i++)
        put_verdicts(family, each[i].name, &each[i].counters);
    family = begin(out, "counter", "sandbox_decisions_total", "A sandbox's decisions by reason.");
    for (size_t i = 0; i < count; i++)
        put_reasons(family, each[i].name, &each[i].counters);
    family = begin(out, "counter", "sandbox_lost_events_total",
                   "A sandbox's decisions that have no event of their own.");
    for (size_t i = 0; i < count; i++)
        put_one(family, "sandbox", each[i].name, each[i].counters.lost);
    family = begin(out, "gauge", "sandbox_learned_addresses",
                   "The pairs of name and address that a sandbox's lookups opened.");
    for (size_t i = 0; i < count; i++)
        put_one(family, "sandbox", each[i].name, each[i].learned);
}

static void write_latency(const struct histogram *lookups, struct evbuffer *out)
{
    const struct family bucket = {out, "lookup_duration_seconds_bucket"};
    uint64_t count = 0;

    begin(out, "histogram", "lookup_duration_seconds",
          "From admitting a lookup to opening the addresses in upstream's answer.");
    for (size_t i = 0; i <= HISTOGRAM_BOUNDS; i++) {
        char bound[32] = "+Inf";

        if (i < HISTOGRAM_BOUNDS)
            snprintf(bound, sizeof(bound), "%g", (double)histogram_bound_ns(i) / NS_PER_SECOND);
        count += lookups->counts[i];
        put_one(bucket, "le", bound, count);
    }
    evbuffer_add_printf(out, "egressctl_lookup_duration_seconds_sum %.6f\n",
                        (double)lookups->sum_ns / NS_PER_SECOND);
    put((struct family){out, "lookup_duration_seconds_count"}, count);
}

static void write_host(const struct sandboxes *all, struct evbuffer *out)
{
    const struct host_usage host = usage_of_host(all);
    struct family family;

    put_verdicts(begin(out, "counter", "verdicts_total", "Decisions by verdict."), NULL,
                 &host.counters);
    put_reasons(begin(out, "counter", "decisions_total", "Decisions by reason."), NULL,
                &host.counters);
    put(begin(out, "counter", "lost_events_total", "Decisions that have no event of their own."),
        host.counters.lost);
    put(begin(out, "gauge", "learned_addresses_quota", "The learned addresses a sandbox may have."),
        host.learned_quota);
    family = begin(out, "gauge", "map_entries", "The entries in a kernel map.");
    for (size_t i = 0; i < USAGE_MAPS; i++)
        put_one(family, "map", host.maps[i].name, host.maps[i].entries);
    family = begin(out, "gauge", "map_capacity", "The entries that a kernel map can hold.");
    for (size_t i = 0; i < USAGE_MAPS; i++)
        put_one(family, "map", host.maps[i].name, host.maps[i].capacity);
    write_latency(&host.lookups, out);
}

static void write_sinks(const struct sinks *sinks, struct evbuffer *out)
{
    struct sink_report each[SINK_COUNT];
    const size_t count = sinks_report(sinks, each);
    struct family family;

    family = begin(out, "gauge", "sink_lag_events", "The events that a sink has yet to deliver.");
    for (size_t i = 0; i < count; i++)
        put_one(family, "sink", each[i].name, each[i].lag);
    family = begin(out, "gauge", "sink_up", "0 if a sink's last attempt failed.");
    for (size_t i = 0; i < count; i++)
        put_one(family, "sink", each[i].name, !each[i].is_failing);
    family = begin(out, "counter", "sink_delivered_events_total", "Events that a sink delivered.");
    for (size_t i = 0; i < count; i++)
        put_one(family, "sink", each[i].name, each[i].delivered);
    family = begin(out, "counter", "sink_dropped_events_total",
                   "Events that a receiver refused, or that were deleted before they were sent.");
    for (size_t i = 0; i < count; i++)
        put_one(family, "sink", each[i].name, each[i].dropped);
    family = begin(out, "counter", "sink_failures_total", "Attempts that had to be repeated.");
    for (size_t i = 0; i < count; i++)
        put_one(family, "sink", each[i].name, each[i].failures);
}

void exposition_write(const struct metrics_sources *sources, struct evbuffer *out)
{
    put_one(begin(out, "gauge", "build_info", "The daemon's version."), "version",
            EGRESSCTL_VERSION, 1);
    put(begin(out, "gauge", "settings_valid", "0 if daemon.conf had a fault when last read."),
        sources->settings_are_valid);
    put(begin(out, "gauge", "events_file_up", "0 while the events file cannot be written."),
        eventlog_failure(sources->log) == 0);
    write_host(sources->sandboxes, out);
    write_sandboxes(sources->sandboxes, out);
    write_sinks(sources->sinks, out);
}
