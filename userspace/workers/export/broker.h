/* Calls to the daemon's broker, from any thread. They block, and end the process if it has gone. */
#pragma once

#include "api/export_messages.h"
#include "events/reader.h"

/* Takes the socket. */
void broker_open(int socket);

/* For EXPORT_OPEN_OTLP and EXPORT_CONNECT. Returns a descriptor or a negative errno. */
int broker_get(enum export_call call, uint32_t index);

void broker_report(const struct sink_progress *progress);

/* The files of EXPORT_EVENTS. */
extern const struct eventreader_files broker_events;
