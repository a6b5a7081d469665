/*
 * The kernel ends a grant or a lease on time by itself, and a command can lock a sandbox down or
 * revoke a grant with no daemon. This logs and stores such things afterwards.
 */
#pragma once

#include "daemon/sandbox.h"

/* From now on sandbox_wake_controls() works. */
void controls_init(struct sandbox *sandbox);

/* For a task that has the lock: catches up with what commands have done in the kernel. */
void controls_catch_up(struct sandbox *sandbox);

/* Soon does that for every sandbox. A command that still waits has its own request heard first. */
void controls_look_soon(void);

/* For a sandbox that has begun to run. */
void controls_start(struct sandbox *sandbox);
