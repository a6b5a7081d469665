/* The thread that carries the events file to one sink. The daemon's loop calls these. */
#pragma once

#include "workers/export/sink.h"
#include "workers/export/sinks.h"

struct courier;

/* Idle until it is given a sink. `newest` is the seq of the latest event. Logs why it is NULL. */
struct courier *courier_open(const struct sink_type *type, uint64_t newest);

/* Waits for the thread to end. Takes NULL. */
void courier_close(struct courier *courier);

/* Hands over `sink` in place of the last, and does not wait. NULL stops the deliveries. */
void courier_assign(struct courier *courier, struct sink *sink);

/* False while it has no sink. */
bool courier_report(const struct courier *courier, uint64_t newest, struct sink_report *report);
