/* Collects the repeated denials that the kernel has counted in the map `folds`. */
#pragma once

#include "daemon/sandbox.h"

typedef void deny_count_logger(struct sandbox *sandbox, const struct deny_count_key *key,
                               const struct deny_count *repeats);

/* Ends the period of one sandbox, or of all with NULL. What has gone missing is added to `lost`. */
void deny_counts_collect(const struct kernel *kernel, struct sandbox *only, deny_count_logger *log);
