/*
 * Does for the export worker what takes root: opens the events files, the key files and the Unix
 * sockets that the settings name, and stores the cursors. It does so on a thread, so that neither a
 * slow disk nor a worker that calls without end holds up the loop. It also keeps the sinks'
 * counts, which thus outlast a worker.
 */
#pragma once

#include "daemon/config.h"

struct export_broker;

struct export_broker *export_broker_open(void);
void export_broker_close(struct export_broker *broker);

/* A sink that is on for the first time gets its stored cursor, or else `newest`, the latest seq. */
void export_broker_configure(struct export_broker *broker, const struct sink_settings *settings,
                             const bool is_on[SINK_COUNT], uint64_t newest);

/* Serves one process. Returns its end of the socket, or a negative errno. */
int export_broker_start(struct export_broker *broker);
void export_broker_stop(struct export_broker *broker);

void export_broker_cursors(struct export_broker *broker, uint64_t cursors[SINK_COUNT]);
void export_broker_status(struct export_broker *broker, uint64_t newest,
                          struct sink_status sinks[SINK_COUNT]);
