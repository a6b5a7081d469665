/*
 * A file that holds a key is hidden by its path. From a mount namespace of its own a workload can
 * rename it, or a directory above it, and so have it in plain view in its next run.
 */
#pragma once

#include "base/strings.h"

/* Starts zeroed. */
struct moves {
    struct place {
        char *path;
        int file, directory; /* O_PATH */
    } * places;
    size_t count;
};

void moves_watch(struct moves *moves, const struct strings *paths);

/* Warns of each that is now somewhere else. */
void moves_report(const struct moves *moves);

void moves_clear(struct moves *moves);
