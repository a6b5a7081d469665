/*
 * Keeps the files of secrets from the workload where a mount cannot: under a hard link, in a second
 * mount, and from the moment that a rename replaces one, which also ends the mount on it.
 *
 * A process of root's is asked, through fanotify, about each open in those files' directories. It
 * refuses the sandbox's opens of those files, and covers each new one again.
 */
#pragma once

#include "base/error.h"
#include "cli/run/descriptors.h"
#include "cli/run/secrets/source_file.h"

/*
 * Returns its pid, or 0 if it is not needed. `channel` is for init, and the caller closes its own
 * copy. The guard keeps none of `passed` open, and ends when init has.
 */
pid_t file_guard_start(const struct source_file *files, size_t count, const char *cgroup,
                       struct descriptors *passed, int *channel, struct error *error);

/* For init, once its mounts are its own. */
int file_guard_greet(int channel, struct error *error);
