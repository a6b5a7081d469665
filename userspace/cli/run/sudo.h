/*
 * Running a job for a caller who is not root. This process stays, as the parent of sudo, because
 * the caller could not signal one of root's.
 */
#pragma once

#include "cli/run/job.h"

/* The option of `run` that names the socket of run/handover.h. */
#define SUDO_OPTION "raised"

/* Runs `run` again as root, with the `arguments` that followed it. Returns a wait status. */
int sudo_run(struct job *job, char **arguments, struct error *error);
