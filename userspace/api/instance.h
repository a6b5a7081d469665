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

/* The daemon's process id, or a negative errno: -ESRCH if none runs. */
pid_t instance_daemon(struct error *error);

/* Ends the daemon and waits until it is gone. -ESRCH if none runs. */
int instance_stop(struct error *error);
