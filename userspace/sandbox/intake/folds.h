/* Collects the repeated denials that the kernel has counted in the map `folds`. */
#pragma once

#include "sandbox/sandbox.h"

typedef void folds_logger(struct sandbox *sandbox, const struct fold_key *key,
                          const struct fold *fold);

/* Ends the period of one sandbox, or of all with NULL. What has gone missing is added to `lost`. */
void folds_collect(struct sandboxes *all, struct sandbox *only, folds_logger *log);
