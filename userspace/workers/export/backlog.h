/* The events that one sink has yet to deliver, and its cursor: the seq of the last that it did. */
#pragma once

#include "events/reader.h"
#include "workers/export/sink.h"

/* Starts zeroed, but for the cursor. */
struct backlog {
    uint64_t cursor;
    struct eventreader *reader;
    struct sink_event *events; /* the next batch */
    size_t count;
    size_t bytes;
};

/* Reads what has been written since, until the batch has `limit` events or is large. */
int backlog_fill(struct backlog *backlog, size_t limit, struct error *error);

/*
 * Moves the cursor past the first `count` events. Returns how many others it passed,
 * which were no longer in the files.
 */
uint64_t backlog_advance(struct backlog *backlog, size_t count);
