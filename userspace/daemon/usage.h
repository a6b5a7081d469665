/* The sandboxes' numbers, for the metrics. */
#pragma once

#include "api/export_messages.h"
#include "datapath/kernel.h"

/* Fills in `host`, `lookups`, `maps` and the sandboxes. */
void usage_measure(const struct kernel *kernel, struct export_snapshot *snapshot);
