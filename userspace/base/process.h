/* Other processes. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/*
 * Finds `arguments[0]` on the PATH. Its standard output goes into `output`, which the caller frees,
 * unless that is NULL. Returns its exit status, or a negative errno.
 */
int process_run(const char *const *arguments, char **output);

/* In clock ticks since boot, or 0. It tells a process from a later one with its number. */
uint64_t process_start_time(pid_t pid);

/* An O_PATH descriptor of what the process finds at `path`. No link leaves its root. */
int process_open_path(pid_t pid, const char *path);
