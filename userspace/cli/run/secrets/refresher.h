/*
 * The process that keeps the daemon's values current. A source or the daemon may be slow, and the
 * supervisor must go on passing signals.
 */
#pragma once

#include <sys/signalfd.h>

#include "cli/run/secrets/secrets.h"

/*
 * Call it with every signal blocked. Returns its pid, or 0 if there is no secret. It ends when the
 * descriptor `leash` is closed, and so with this process.
 */
pid_t refresher_start(struct run_secrets *secrets, const char *sandbox_id, int *leash,
                      struct error *error);

/* Passes the signal on if it is the daemon's call for the values, and returns whether it was. */
bool refresher_take_signal(pid_t refresher, const struct signalfd_siginfo *info);

/* Also ends a source's command. */
void refresher_stop(pid_t refresher, int leash);
