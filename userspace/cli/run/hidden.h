/* The paths that the command sees differently from the host. */
#pragma once

#include "base/path.h"
#include "cli/run/exposed.h"

/* Starts zeroed. Each path is absolute, with no symbolic link, and some may not exist yet. */
struct hidden {
    struct pathlist system;  /* egressctl's own files and keys, the host's pins and processes */
    struct pathlist private; /* see run/private.h */
    struct pathlist sockets; /* empty where the kernel backs the broker */
    struct pathlist kept;    /* what stays in reach, though it is one of those or below one */
    struct pathlist cgroups; /* mounts that become read-only */
};

int hidden_find(const struct job *job, struct hidden *hidden, struct error *error);

/*
 * A determined workload can get past the broker where the kernel has no hooks for Unix sockets.
 * This hides those that exist, and the usual places of the most powerful ones.
 */
void hidden_add_sockets(const struct job *job, struct hidden *hidden);

/* Call it last. */
void hidden_keep_exposed(const struct exposed *exposed, struct hidden *hidden);

void hidden_clear(struct hidden *hidden);

/* The path of the first three lists that is `path` or lies above it, or NULL. */
const char *hidden_covering(const struct hidden *hidden, const char *path);
