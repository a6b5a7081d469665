#include "cli/watch/model.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/duration.h"
#include "base/strings.h"
#include "events/describe.h"
#include "events/text.h"

#define RATE_WINDOW_NS (3500 * NS_PER_MS)
#define LEAST_READING_GAP_NS (700 * NS_PER_MS)

#define ENDED_STAYS_NS ((int64_t)(60 * NS_PER_SECOND))
#define MAX_ENDED 100

/* Sandboxes share these equally, so none loses its own to another. */
#define ALL_LINES 8192
#define ALL_REQUESTS 1024
#define MOST_LINES 256
#define LEAST_LINES 4
#define MAX_LABELS_BYTES 512

static uint64_t rate(uint64_t now, uint64_t before, uint64_t ns)
{
    return now > before && ns ? (uint64_t)((double)(now - before) * NS_PER_SECOND / (double)ns) : 0;
}

/* The daemon's totals move in steps, so a rate spans several readings. */
static void meter_read(struct meter *meter, const json_t *totals, uint64_t time_ns)
{
    struct reading *readings = meter->readings;
    size_t oldest = 1;

    if (!readings[1].time_ns || readings[0].time_ns - readings[1].time_ns >= LEAST_READING_GAP_NS)
        memmove(readings + 1, readings, sizeof(*readings) * (METER_SAMPLES - 1));
    readings[0] = (struct reading){time_ns, json_number_at(totals, "sent_bytes"),
                                   json_number_at(totals, "received_bytes")};
    meter->connections = json_number_at(totals, "connections");
    while (oldest + 1 < METER_SAMPLES && time_ns - readings[oldest + 1].time_ns <= RATE_WINDOW_NS)
        oldest++;

    const uint64_t ns =
        readings[oldest].time_ns ? MAX(time_ns - readings[oldest].time_ns, NS_PER_SECOND) : 0;

    meter->send_rate = rate(readings[0].sent, readings[oldest].sent, ns);
    meter->receive_rate = rate(readings[0].received, readings[oldest].received, ns);
}

struct watched *model_sandbox(const struct model *model, const char *id)
{
    struct watched *sandbox = NULL;

    if (id)
        HASH_FIND_STR(model->sandboxes, id, sandbox);
    return sandbox;
}

static char *labels_text(const json_t *labels)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);
    const json_t *value;
    const char *key;

    json_object_foreach((json_t *)labels, key, value)
        fprintf(out, "%s%s=%s", ftell(out) ? " " : "", key, json_string_value(value) ?: "");

    AUTO_FREE char *text = text_stream_close(&stream);
    AUTO_FREE char *start = text_shorten(text, MAX_LABELS_BYTES);
    return text_escape(start);
}

static struct watched *find_or_add(struct model *model, const char *id, const char *name,
                                   const json_t *labels)
{
    struct watched *sandbox = model_sandbox(model, id);

    if (sandbox || !id)
        return sandbox;
    sandbox = xcalloc(1, sizeof(*sandbox));
    sandbox->id = xstrdup(id);
    sandbox->name = text_escape(name);
    sandbox->labels = labels_text(labels);
    sandbox->serial = ++model->serial;
    HASH_ADD_KEYPTR(hh, model->sandboxes, sandbox->id, strlen(id), sandbox);
    return sandbox;
}

static void take_totals(struct watched *sandbox, const json_t *totals, uint64_t time_ns)
{
    sandbox->allowed = json_number_at(totals, "allowed");
    /* In audit mode, what would be denied is what there is to see. */
    sandbox->denied = json_number_at(totals, "denied") + json_number_at(totals, "audited");
    sandbox->denied -= MIN(sandbox->denied, (uint64_t)json_number_at(totals, "incidental"));
    meter_read(&sandbox->meter, totals, time_ns);
}

static const char *state_of(const json_t *summary)
{
    if (json_is_true(json_object_get(summary, "locked")))
        return "LOCKED";
    if (json_object_get(summary, "stopped"))
        return "stopped";
    if (json_object_get(summary, "lease") && !json_number_at(summary, "lease"))
        return "EXPIRED";
    if (json_text(summary, "damage"))
        return "DAMAGED";
    return json_has_text(summary, "mode", "audit") ? "audit" : "enforce";
}

static void mark_ended(struct watched *sandbox)
{
    sandbox->state = "ended";
    sandbox->has_ended = true;
    sandbox->is_locked = sandbox->has_lease = false;
    sandbox->meter.send_rate = sandbox->meter.receive_rate = 0;
}

static size_t line_share(const struct model *model)
{
    return MAX(MIN(ALL_LINES / MAX(HASH_COUNT(model->sandboxes), 1), MOST_LINES), LEAST_LINES);
}

static void take_sandboxes(struct model *model, const json_t *list, uint64_t asked_ns)
{
    const json_t *summary;
    size_t index;

    json_array_foreach(list, index, summary) {
        struct watched *sandbox =
            find_or_add(model, json_text(summary, "id"), json_text(summary, "name"),
                        json_object_get(summary, "labels"));

        /* Its end may have overtaken the list. */
        if (!sandbox || (sandbox->has_ended && sandbox->heard_ns > asked_ns))
            continue;
        free(TAKE(sandbox->name, text_escape(json_text(summary, "name"))));
        sandbox->state = state_of(summary);
        sandbox->has_ended = false;
        sandbox->is_locked = json_is_true(json_object_get(summary, "locked"));
        sandbox->has_lease = json_object_get(summary, "lease");
        sandbox->lease_end_ns = asked_ns + json_number_at(summary, "lease") * NS_PER_SECOND;
        sandbox->heard_ns = MAX(sandbox->heard_ns, asked_ns);
        sandbox->latest_ns = (int64_t)clock_ns(CLOCK_REALTIME);
        take_totals(sandbox, json_object_get(summary, "totals"), asked_ns);
    }
    for (struct watched *sandbox = model->sandboxes; sandbox; sandbox = sandbox->hh.next) {
        if (sandbox->heard_ns < asked_ns)
            mark_ended(sandbox);
        activity_trim(&sandbox->activity, line_share(model));
    }
    model->has_listed = true;
}

static void take_event(struct model *model, const json_t *event, uint64_t heard_ns)
{
    struct watched *sandbox =
        find_or_add(model, json_text(event, "sandbox_id"), json_text(event, "sandbox"),
                    json_object_get(event, "labels"));
    int64_t time_ns;

    if (!sandbox || duration_parse_rfc3339(json_text(event, "time") ?: "", &time_ns) < 0)
        return;
    activity_add(&sandbox->activity, sandbox->name, event, time_ns, line_share(model));
    sandbox->heard_ns = heard_ns;
    sandbox->latest_ns = MAX(sandbox->latest_ns, time_ns);
    if (!json_has_text(event, "type", "detach"))
        return;
    take_totals(sandbox, json_object_get(event, "totals"), heard_ns);
    mark_ended(sandbox);
}

static void take_skipped(struct model *model, json_t *counts)
{
    const json_t *count;
    const char *id;

    json_object_foreach(counts, id, count) {
        struct watched *sandbox = model_sandbox(model, id);

        if (sandbox)
            activity_add_skipped(&sandbox->activity, sandbox->name, id, json_integer_value(count),
                                 line_share(model));
    }
}

static char *destination_label(const json_t *entry)
{
    const char *name = json_text(entry, "name");

    if (!name || !json_number_at(entry, "port") || json_object_get(entry, "inbound"))
        return describe_destination(entry);

    AUTO_FREE char *label =
        xasprintf("%s %s:%lld", json_text(entry, "protocol"), name, json_number_at(entry, "port"));
    return text_escape(label);
}

/* An object of totals by label. */
static json_t *sum_by_label(const json_t *list)
{
    static const char *const keys[] = {"connections", "sent_bytes", "received_bytes"};
    json_t *sums = json_object();
    const json_t *entry;
    size_t index;

    json_array_foreach(list, index, entry) {
        AUTO_FREE char *label = destination_label(entry);

        if (!json_object_get(sums, label))
            json_object_set_new(sums, label, json_object());

        json_t *sum = json_object_get(sums, label);

        for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
            json_object_set_new(
                sum, keys[i],
                json_integer(json_number_at(sum, keys[i]) + json_number_at(entry, keys[i])));
    }
    return sums;
}

static int by_bytes(const void *a, const void *b)
{
    const struct traffic_row *first = a, *second = b;
    const uint64_t x = first->meter.readings->sent + first->meter.readings->received;
    const uint64_t y = second->meter.readings->sent + second->meter.readings->received;

    return (x < y) - (x > y) ?: strcmp(first->label, second->label);
}

static void take_traffic(struct model *model, const struct update *update)
{
    const bool is_same = string_equal(model->traffic_id, update->sandbox_id);
    AUTO_JSON json_t *sums = sum_by_label(update->json);
    AUTO_FREE struct traffic_row *old = TAKE_PTR(model->destinations);
    const size_t old_count = TAKE(model->destination_count, 0);
    const json_t *sum;
    const char *label;

    for (size_t i = 0; i < old_count; i++) {
        /* A sandbox that has ended has no list any more, and keeps its last. */
        if (!is_same || (json_object_size(sums) && !json_object_get(sums, old[i].label))) {
            free(old[i].label);
            continue;
        }
        if (json_object_size(sums))
            meter_read(&old[i].meter, json_object_get(sums, old[i].label), update->asked_ns);
        APPEND(model->destinations, model->destination_count, old[i]);
    }
    for (size_t i = 0; i < model->destination_count; i++)
        json_object_del(sums, model->destinations[i].label);
    json_object_foreach(sums, label, sum) {
        struct traffic_row added = {xstrdup(label),
                                    .meter.readings[0].time_ns = is_same ? model->traffic_ns : 0};

        meter_read(&added.meter, sum, update->asked_ns);
        APPEND(model->destinations, model->destination_count, added);
    }
    if (model->destinations)
        qsort(model->destinations, model->destination_count, sizeof(*old), by_bytes);
    string_set(&model->traffic_id, update->sandbox_id);
    model->traffic_ns = update->asked_ns;
}

static void take_requests(struct model *model, const json_t *list)
{
    AUTO_JSON json_t *turns = json_array(); /* each sandbox's first, each one's second, and so on */
    json_t *request, *turn;
    size_t index;

    for (struct watched *sandbox = model->sandboxes; sandbox; sandbox = sandbox->hh.next)
        sandbox->waiting = 0;
    json_array_foreach(list, index, request) {
        struct watched *sandbox =
            find_or_add(model, json_text(request, "sandbox_id"), json_text(request, "sandbox"),
                        json_object_get(request, "labels"));

        if (!sandbox)
            continue;
        if (sandbox->waiting == json_array_size(turns))
            json_array_append_new(turns, json_array());
        json_array_append(json_array_get(turns, sandbox->waiting++), request);
    }
    json_decref(TAKE(model->requests, json_array()));
    json_array_foreach(turns, index, turn)
        if (json_array_size(model->requests) < ALL_REQUESTS)
            json_array_extend(model->requests, turn);
    model->waiting = json_array_size(list);
}

json_t *model_request(const struct model *model, const char *id)
{
    json_t *request;
    size_t index;

    json_array_foreach(model->requests, index, request)
        if (id && json_has_text(request, "id", id))
            return request;
    return NULL;
}

void model_forget_request(struct model *model, const char *id)
{
    model->requests_ns = clock_ns(CLOCK_BOOTTIME);
    for (size_t i = 0; i < json_array_size(model->requests); i++) {
        if (json_has_text(json_array_get(model->requests, i), "id", id)) {
            json_array_remove(model->requests, i);
            model->waiting--;
        }
    }
}

void model_apply(struct model *model, const struct update *update)
{
    if (update->kind == UPDATE_SANDBOXES)
        take_sandboxes(model, update->json, update->asked_ns);
    else if (update->kind == UPDATE_REQUESTS && update->asked_ns >= model->requests_ns)
        take_requests(model, update->json);
    else if (update->kind == UPDATE_TRAFFIC)
        take_traffic(model, update);
    else if (update->kind == UPDATE_EVENT)
        take_event(model, update->json, update->asked_ns);
    else if (update->kind == UPDATE_SKIPPED)
        take_skipped(model, update->json);
    else if (update->kind == UPDATE_JUMPED)
        model->jumped_ns = clock_ns(CLOCK_BOOTTIME);

    if (update->kind == UPDATE_SANDBOXES)
        free(TAKE(model->missing, update->message ? text_escape(update->message) : NULL));
    if (update->kind == UPDATE_OUTAGE) {
        free(TAKE(model->outage, text_escape(update->message)));
        model->is_absent = update->code == -ECONNREFUSED;
    } else if (json_is_array(update->json)) {
        free(TAKE_PTR(model->outage));
        model->contact_ns = update->asked_ns;
    }
}

void model_prune(struct model *model)
{
    const int64_t now = (int64_t)clock_ns(CLOCK_REALTIME);
    struct watched *sandbox, *next;
    size_t ended = 0;

    for (sandbox = model->sandboxes; sandbox; sandbox = sandbox->hh.next)
        ended += sandbox->has_ended;
    HASH_ITER(hh, model->sandboxes, sandbox, next) {
        if (!sandbox->has_ended ||
            (ended <= MAX_ENDED && now - sandbox->latest_ns < ENDED_STAYS_NS))
            continue;
        ended--;
        HASH_DEL(model->sandboxes, sandbox);
        activity_trim(&sandbox->activity, 0);
        free(sandbox->id);
        free(sandbox->name);
        free(sandbox->labels);
        free(sandbox);
    }
}
