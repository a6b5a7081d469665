/* The directories of an instance, and the lock that lets one daemon at a time serve it. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Returns -EPERM, with the fix, if anyone but root could replace them or what is in them. */
int instance_check(struct error *error);

/* Checks them too. */
int instance_make_directories(struct error *error);

/* Locks the pid file and returns its descriptor. -EALREADY if another daemon holds it. */
int instance_lock(struct error *error);
void instance_unlock(int lock);

/* Makes this process known as a supervisor for as long as it keeps the descriptor. */
int instance_lock_supervisor(struct error *error);

/* The daemon's process id, or a negative errno: -ESRCH if none runs. */
pid_t instance_daemon(struct error *error);

/* Ends the daemon and its supervisor, and waits until both are gone. -ESRCH if neither runs. */
int instance_stop(struct error *error);
