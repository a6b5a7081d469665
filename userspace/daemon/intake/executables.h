/* The file that a process was running when the kernel reported it, where /proc can still tell. */
#pragma once

#include <stdint.h>

#include "abi.h"

struct executables;

/* The caller frees it with free(). */
struct executables *executables_new(void);

/* NULL when in doubt. `time_ns` is on the boot-time clock. Valid until the next call. */
const char *executables_find(struct executables *executables, const struct process *process,
                             uint64_t time_ns);
