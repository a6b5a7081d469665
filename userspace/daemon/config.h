/* daemon.conf. docs/settings.md describes it. */
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "sandbox/limits.h"
#include "workers/export/settings.h"

struct config {
    uint64_t rotate_bytes;
    uint64_t keep_files; /* of the rotated ones; 0 for no limit */
    uint64_t keep_ns;    /* 0 for no limit */
    struct sandbox_limits limits;
    struct sink_settings sinks;
    struct socket_target metrics;

    char **faults; /* each is "FILE:LINE: what is wrong", safe to show */
    size_t fault_count;
    char *text; /* what the strings above point into */
};

/*
 * Always fills `config`. A missing file means the defaults. With faults it returns -EINVAL: the
 * other lines apply, and retention is lifted, so that a typo deletes no events.
 */
int config_load(const char *path, struct config *config);

void config_clear(struct config *config);
