/* Takes in the kernel's decisions: from its ring, its folds and its counts of what was lost. */
#pragma once

#include "sandbox/sandbox.h"

int intake_open(struct sandboxes *all, struct error *error);
void intake_close(struct sandboxes *all);

/* Logs all that the kernel has decided for this sandbox so far. */
void intake_drain(struct sandbox *sandbox);

/* Counts decisions that get no event. A `lost` event has them within a period. */
void intake_count_lost(struct sandbox *sandbox, uint64_t count);
