#include "run/report.h"

#include <string.h>

#include "events/describe.h"
#include "run/terminal.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/paths.h"

#define MAX_DISTINCT 10000
#define BATCH 1024

int report_open(struct report *report, const struct job *job, struct error *error)
{
    *report = (struct report){.job = job, .seen = json_object(), .waiting = json_array()};

    const int result =
        eventreader_open(paths_get()->events, EVENTREADER_END, &report->reader, error);
    return result < 0 ? result : eventreader_watch(report->reader, EVENTREADER_RELAXED, error);
}

void report_clear(struct report *report)
{
    eventreader_close(report->reader);
    free(report->sandbox_id);
    json_decref(report->seen);
    json_decref(report->waiting);
    json_decref(report->totals);
    *report = (struct report){0};
}

/* Denials are the same when one rule would permit them, or when all that they say is equal. */
static char *identify(const json_t *event)
{
    static const char *const keys[] = {"reason", "name", "address", "protocol", "port"};
    if (json_text(event, "request_id"))
        return xasprintf("%s %s", json_text(event, "verdict"), json_text(event, "request_id"));

    char *rule = describe_allowing_rule(event);
    if (rule)
        return rule;

    AUTO_JSON json_t *values = json_array();
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        json_array_append(values, json_object_get(event, keys[i]));
    return json_dumps(values, JSON_COMPACT);
}

static void note_denial(struct report *report, const json_t *event)
{
    AUTO_FREE char *identity = identify(event);

    if (json_object_get(report->seen, identity))
        return;
    if (json_object_size(report->seen) == MAX_DISTINCT) {
        report->unlisted++;
        return;
    }

    AUTO_FREE char *line = describe_event(event);

    json_object_set_new(report->seen, identity, json_true());
    json_array_append_new(report->waiting, json_string(line));
}

static void take_line(struct report *report, const char *line)
{
    /* Most lines on a busy host are another sandbox's, and not worth parsing. */
    AUTO_JSON json_t *event =
        strstr(line, report->sandbox_id) ? json_loads(line, JSON_ALLOW_NUL, NULL) : NULL;

    if (!json_has_text(event, "sandbox_id", report->sandbox_id))
        return;
    if (report->job->events >= 0 && report->copy_failure == 0) {
        AUTO_FREE char *whole = xasprintf("%s\n", line);

        report->copy_failure = file_write_all(report->job->events, whole, strlen(whole));
    }
    if (json_has_text(event, "type", "detach") && !report->totals)
        report->totals = json_incref(json_object_get(event, "totals"));
    if (report->job->quiet || json_object_get(event, "incidental"))
        return;

    /* One line stands for the lookups of every type. */
    json_object_del(event, "query_type");
    if (json_has_text(event, "type", "lost"))
        report->unlisted += json_number_at(event, "count");
    else if (json_text(event, "verdict") && !json_has_text(event, "verdict", "allow"))
        note_denial(report, event);
}

static void print_waiting(struct report *report)
{
    for (size_t i = 0; i < json_array_size(report->waiting); i++)
        log_message("%s", json_string_value(json_array_get(report->waiting, i)));
    json_array_clear(report->waiting);
}

bool report_update(struct report *report)
{
    size_t count = 0;

    for (const char *line; count < BATCH && (line = eventreader_next(report->reader)); count++)
        take_line(report, line);
    if (json_array_size(report->waiting) > 0 && !terminal_is_raw())
        print_waiting(report);
    return count == BATCH;
}

int report_finish(struct report *report, struct error *error)
{
    while (report_update(report) && !report->totals)
        continue;
    print_waiting(report);
    if (report->unlisted > 0)
        log_message("%lld more events came too fast or were too many to list", report->unlisted);
    if (report->copy_failure < 0)
        return error_errno(error, report->copy_failure, "cannot write the file of --events");
    if (report->job->events >= 0 && !report->totals)
        return error_set(error, -EIO, "the file of --events is incomplete, because %s is",
                         paths_get()->events);
    return 0;
}
