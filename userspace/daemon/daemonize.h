/* Parting from the command that happened to start the daemon. */
#pragma once

#include "base/error.h"

/*
 * Ends the process, and returns in a child that has egressctl's own cgroup, and the usual limits
 * and priorities. Inside a sandbox it keeps its cgroup, and the daemon then refuses to start.
 */
int daemonize(struct error *error);
