/* The sandboxes' numbers, for the metrics. */
#pragma once

#include "api/export_messages.h"
#include "sandbox/sandboxes.h"

/* Fills in all from `host` on. */
void snapshot_take(const struct sandboxes *all, struct export_snapshot *snapshot);
