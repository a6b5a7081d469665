/* The daemon's side of egressctl-export, which runs while a sink or the metrics are on. */
#pragma once

#include "daemon/config.h"
#include "events/log.h"

struct export;

/*
 * Runs on the loop. Fills in a zeroed snapshot, which has room for MAX_SANDBOXES, but for its
 * `sinks` and `events_file_is_up`.
 */
typedef void export_measure(void *context, struct export_snapshot *snapshot);

/* Nothing is on yet. */
struct export *export_open(struct event_base *loop, const struct eventlog *log,
                           export_measure *measure, void *context);

/*
 * Copies what it needs. Each sink that is on connects afresh and goes on from its cursor, or with
 * the next event if it has none. A failure is logged.
 */
void export_configure(struct export *export, const struct config *config);

/* Once the loop has ended. First gives the sinks that work a moment to catch up. Takes NULL. */
void export_close(struct export *export);
