/* The metrics, in Prometheus's text format. docs/metrics.md lists them. */
#pragma once

#include <event2/buffer.h>

#include "api/export_messages.h"

void exposition_write(const struct export_snapshot *snapshot, struct evbuffer *out);
