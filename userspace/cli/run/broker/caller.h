/* The thread behind a call, and its process. */
#pragma once

#include "cli/run/broker/call.h"

/* Starts as CALLER_EMPTY. */
struct caller {
    const struct call *call;
    pid_t pid;
    int directory; /* the thread's, in /proc */
    int pidfd;
};

#define CALLER_EMPTY ((struct caller){.directory = -1, .pidfd = -1})

int caller_open(const struct call *call, struct caller *caller);
void caller_clear(struct caller *caller);

/* A copy of one of its descriptors, or a negative errno. */
int caller_get_fd(const struct caller *caller, uint64_t number);

/* What follows "NAME:" in its status file, or NULL. The caller frees it. */
char *caller_status(const struct caller *caller, const char *name);

enum caller_signal {
    SIGNAL_NONE,
    SIGNAL_SHARED, /* another thread may be about to take it */
    SIGNAL_OWN,
};

/* Whether it has a signal that would end a blocking call. */
enum caller_signal caller_pending_signal(const struct caller *caller);
