/* Serves GET /metrics. */
#pragma once

#include "workers/export/exposition.h"

struct metrics_endpoint;

/* Listens nowhere yet. `sources` must outlast it. */
struct metrics_endpoint *metrics_open(struct event_base *loop,
                                      const struct metrics_sources *sources);

/* Takes NULL. */
void metrics_close(struct metrics_endpoint *endpoint);

/* Moves to `target`, which may be none. A failure is logged, and tried again. */
void metrics_listen(struct metrics_endpoint *endpoint, const struct socket_target *target);
