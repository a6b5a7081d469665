/*
 * How a job crosses sudo, which would clear the environment, close descriptors and show its
 * arguments to everyone. The caller listens on a Unix socket, and root connects to it.
 */
#pragma once

#include "cli/run/job.h"

/* Returns the listener, and its name, which the caller frees. */
int handover_listen(char **name, struct error *error);

/* Sends the job to the next client. Returns the connection, or -EPERM if it was not root's. */
int handover_give(int listener, const struct job *job);

/*
 * Fills in all of the job but its command and flags, and moves to the caller's directory and
 * instance. Returns the connection.
 */
int handover_take(const char *name, struct job *job, struct error *error);
