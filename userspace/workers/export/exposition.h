/* The metrics, in Prometheus's text format. docs/metrics.md lists them. */
#pragma once

#include <event2/buffer.h>

#include "sandbox/sandboxes.h"
#include "workers/export/sinks.h"

struct metrics_sources {
    const struct sandboxes *sandboxes;
    const struct eventlog *log;
    const struct sinks *sinks;
    bool settings_are_valid;
};

void exposition_write(const struct metrics_sources *sources, struct evbuffer *out);
