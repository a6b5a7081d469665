/* All the nodes, as a source for `watch`. */
#pragma once

#include "cli/kubectl/cluster.h"
#include "cli/watch/source.h"

/* Its thread uses `cluster` until the process ends. */
int watch_source_open(const struct cluster *cluster, struct source **source, struct error *error);
