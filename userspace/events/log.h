/* The daemon's end of the events file. */
#pragma once

#include <event2/event.h>

#include "events/record.h"
#include "util/error.h"

struct eventlog;

/* Continues the numbering of the file at `path`, which it creates if need be. */
int eventlog_open(struct event_base *loop, const char *path, struct eventlog **log,
                  struct error *error);
void eventlog_close(struct eventlog *log);

/* Buffers the record. It reaches the file before the loop next waits, or at eventlog_flush(). */
void eventlog_append(struct eventlog *log, const struct record *record);
void eventlog_flush(struct eventlog *log);

/* The negative errno of the last write if it failed, else 0. Failed writes are tried again. */
int eventlog_failure(const struct eventlog *log);
