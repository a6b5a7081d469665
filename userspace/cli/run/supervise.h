/* Running a job as root: from the new cgroup to its removal. */
#pragma once

#include "cli/run/job.h"

/*
 * Returns the wait status that `run` should end with. `caller` is the connection to the process
 * that called sudo, or -1: it carries signals, and the command is killed when it closes.
 */
int supervise_job(struct job *job, int caller, struct error *error);
