/*
 * Acting with the workload's rights. Each action runs in a short-lived process that shares the
 * broker's memory and descriptors, so the broker never has a user or a root directory to restore.
 * Only the effective user changes: bpf/unix.bpf.c knows the broker by its real one.
 */
#pragma once

#include "cli/run/user.h"

struct as_user {
    const struct user *user;
    int root;                   /* to resolve paths from, or 0 for the broker's own */
    int cgroup, network;        /* for a new socket to belong to, or 0 */
    bool may_name_process;      /* keeps the capability to send another's SCM_CREDENTIALS */
    bool is_interruptible;      /* a call that blocks returns -EINTR after a moment */
    long (*act)(void *context); /* returns a negative errno on failure, and must not allocate */
    void *context;
};

/* Once, before the first action. */
void as_user_prepare(void);

/* Returns what `act` did. */
long as_user_run(const struct as_user *action);
