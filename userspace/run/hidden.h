/* The paths that the command must not reach, because they lead out of its cgroup. */
#pragma once

#include "run/job.h"

struct pathlist {
    char **paths;
    size_t count;
};

/* Starts zeroed. */
struct hidden {
    struct pathlist paths; /* absolute, with no symbolic link; some may not exist yet */
    struct pathlist kept;  /* what stays in reach, though it is one of those or below one */
};

int hidden_find(const struct job *job, struct hidden *hidden, struct error *error);
void hidden_clear(struct hidden *hidden);

/* The hidden path that is `path` or lies above it, or NULL. */
const char *hidden_covering(const struct hidden *hidden, const char *path);
