#include "workers/export/backlog.h"

#include "base/alloc.h"
#include "workers/export/broker.h"

#define BATCH_BYTES (512 << 10)

static uint64_t seq_of(const struct sink_event *event)
{
    return (uint64_t)json_number_at(event->json, "seq");
}

static void drop(struct backlog *backlog, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        backlog->bytes -= strlen(backlog->events[i].line);
        free(backlog->events[i].line);
        json_decref(backlog->events[i].json);
    }
    backlog->count -= count;
    if (backlog->count)
        memmove(backlog->events, backlog->events + count,
                backlog->count * sizeof(*backlog->events));
    else
        free(TAKE_PTR(backlog->events));
}

static int open_reader(struct backlog *backlog, struct error *error)
{
    CLEANUP(eventreader_closep) struct eventreader *reader = NULL;
    int result =
        eventreader_open_by(&broker_events, EXPORT_EVENTS, backlog->cursor, &reader, error);

    /* At that pace a trickle of events is sent in batches too. */
    if (result == 0)
        result = eventreader_watch(reader, EVENTREADER_RELAXED, error);
    if (result == 0)
        backlog->reader = TAKE_PTR(reader);
    return result;
}

int backlog_fill(struct backlog *backlog, size_t limit, struct error *error)
{
    const int result = backlog->reader ? 0 : open_reader(backlog, error);
    uint64_t last = backlog->count ? seq_of(&backlog->events[backlog->count - 1]) : backlog->cursor;

    if (result < 0 || backlog->count >= limit)
        return result;
    backlog->events = xreallocarray(backlog->events, limit, sizeof(*backlog->events));
    while (backlog->count < limit && backlog->bytes < BATCH_BYTES) {
        const char *line = eventreader_next(backlog->reader);
        if (!line)
            break;

        AUTO_JSON json_t *json = json_loads(line, 0, NULL);
        if (json_number_at(json, "seq") <= (json_int_t)last)
            continue;
        last = (uint64_t)json_number_at(json, "seq");
        backlog->events[backlog->count++] = (struct sink_event){xstrdup(line), TAKE_PTR(json)};
        backlog->bytes += strlen(line);
    }
    return 0;
}

uint64_t backlog_advance(struct backlog *backlog, size_t count)
{
    const uint64_t from = backlog->cursor;

    if (count == 0)
        return 0;
    backlog->cursor = seq_of(&backlog->events[count - 1]);
    drop(backlog, count);
    return backlog->cursor - from - count;
}
