/* The thread that carries the events to one sink, at least once and in order. */
#pragma once

#include "workers/export/sink.h"

struct sink_worker;

/* It starts after the event `cursor`, once it is given a sink, and lasts as long as the process. */
int sink_worker_open(const struct sink_type *type, uint64_t cursor, struct sink_worker **worker);

/* Hands over `sink` in place of the last, and does not wait. NULL stops the deliveries. */
void sink_worker_assign(struct sink_worker *worker, struct sink *sink);
