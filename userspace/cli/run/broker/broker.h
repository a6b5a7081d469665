/*
 * The broker: a process of root's, outside the sandbox, to which seccomp hands the workload's calls
 * that could name a Unix socket. It admits the sandbox's own sockets and the exposed ones.
 */
#pragma once

#include "cli/run/broker/context.h"

/* Whether a broker can work here. If not, `error` says why. */
int broker_check(struct error *error);

/*
 * Call it with every signal blocked. `init` sends the number of its listener on `channel`, and
 * goes on if the answer is not negative. The broker leads a process group.
 */
pid_t broker_start(const struct broker_context *context, pid_t init, int channel,
                   struct error *error);
