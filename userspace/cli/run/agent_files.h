/* The single files that an agent's server shares with the user's own, beside run/private.h's. */
#pragma once

#include "base/path.h"
#include "cli/run/job.h"

/* For init, once the `private` directories are mounted: gives Codex a queue of its own. */
int agent_files_divert(const struct job *job, const struct pathlist *private, struct error *error);

/*
 * Claude Code's server renames its own lock over that of the user's, which it cannot see, and fails
 * if a mount is in the way. So the lock is read first, and put back if its holder still runs.
 */
char *agent_files_read_lock(const struct job *job);
void agent_files_restore_lock(const struct job *job, const char *text);
