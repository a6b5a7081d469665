/*
 * Who has the terminal. The command normally shares the caller's process group, which has no number
 * in its PID namespace: a shell there can take the terminal, and cannot give it back.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether this process is a foreground job by itself. The sandbox may then have its own group. */
bool terminal_is_ours_alone(void);

/* Passes the terminal on, if this process's group has it. */
void terminal_lend(pid_t group);

/* Takes the terminal back from a group that has ended. */
void terminal_reclaim(void);

/* Whether standard error is a terminal that a program reads key by key, as a full-screen one does.
 */
bool terminal_is_raw(void);
