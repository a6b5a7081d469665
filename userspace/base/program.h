/* The files of egressctl and of its siblings, the programs that it starts. */
#pragma once

#include <spawn.h>

#include "base/error.h"

#define PROGRAM_SELF "/proc/self/exe"

/* Their names, such as "egressctl-dns", up to a NULL. */
extern const char *const program_siblings[];

/*
 * Its path: in ../libexec/egressctl/ for an egressctl in a `bin`, and otherwise beside it. The file
 * may be missing. The caller frees the path.
 */
char *program_sibling(const char *name);

/*
 * A descriptor to execute a sibling by, which stays open. It is of this build, and neither an
 * upgrade nor another user can change it any more. For the main thread alone.
 */
int program_hold(const char *name, struct error *error);

/*
 * For the start of a long-lived process: holds the siblings as they are now. One that is missing is
 * taken later only from a place that is root's alone.
 */
void program_hold_all(void);

/* The same for a child of such a process, which gets them on the descriptors from `first` on. */
void program_pass_all(posix_spawn_file_actions_t *files, int first);
void program_inherit_all(int first);

/* The path of the egressctl that an upgrade has put in this one's place, or NULL. Free it. */
char *program_successor(void);

/*
 * A path for root to run later, as from a unit: its own if only root can change the programs, or
 * else that of a copy of them which this makes. The caller frees it.
 */
int program_trusted_path(char **path, struct error *error);

/* The daemon's environment may hold credentials, so a worker gets only what it needs to load. */
#define PROGRAM_ENVIRONMENT_SIZE 4
void program_pick_environment(char *picked[PROGRAM_ENVIRONMENT_SIZE]);
