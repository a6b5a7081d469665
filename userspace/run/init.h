/* The first process of the sandbox. When it ends, the kernel kills all the others. */
#pragma once

#include "run/job.h"

/*
 * Starts init, and through it the command, in `cgroup` and in new mount and PID namespaces. Call it
 * with every signal blocked. `channel` is as run/relay.h describes, and closing it ends init.
 * With `own_group`, init leads a new process group and takes the terminal.
 */
pid_t init_start(const struct job *job, int cgroup, bool own_group, int *channel,
                 struct error *error);
