/*
 * Who has the terminal. The command normally shares the caller's process group, which has no number
 * in its PID namespace: a shell there can take the terminal, and cannot give it back.
 */
#pragma once

#include "cli/run/job.h"

/* Whether this process is a foreground job by itself. The sandbox may then have its own group. */
bool terminal_is_ours_alone(void);

/* Passes the terminal on, if this process's group has it. */
void terminal_lend(pid_t group);

/* Takes the terminal back from a group that has ended. */
void terminal_reclaim(void);

/* Whether it is a terminal that a program reads key by key, as a full-screen one does. */
bool terminal_is_raw(int fd);

/*
 * If such a program has the terminal, rings the bell and asks for a desktop notification, neither
 * of which draws anything. `text` is printable ASCII.
 */
void terminal_notify(const struct job *job, const char *text);
