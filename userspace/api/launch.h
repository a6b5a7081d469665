/* Starting the daemon for a command, and how the daemon tells its starter the outcome. */
#pragma once

#include "base/error.h"

/* The option of `daemon` that says that a command is waiting for launch_report(). */
#define LAUNCH_OPTION "launched"

/*
 * Returns 0 once a daemon is ready or another one turns out to hold the lock; otherwise the
 * daemon's own reason.
 */
int launch_daemon(struct error *error);

/* The daemon's end. `code` is 0, -EALREADY if another daemon has the lock, or its failure. */
void launch_report(int code, const struct error *error);

/* Tells systemd that the daemon is ready, if systemd started it. */
void launch_notify_systemd(void);
