/* Gives a worker a user of its own, no capability, and a short list of system calls. */
#pragma once

#include <seccomp.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

/* A call that is allowed with a certain argument only. */
struct limited_call {
    int call;
    struct scmp_arg_cmp argument;
};

/* Its calls come on top of those for memory, an event loop and IP sockets. */
struct worker_confinement {
    uid_t id;
    const int *allowed;
    size_t allowed_count;
    const struct limited_call *limited;
    size_t limited_count;
    bool serves_workloads; /* it gets an empty root, and as many descriptors as it may have */
    bool outlives_daemon;
};

/* Cannot be undone. Afterwards the process must leave by _exit(). */
int confine_worker(const struct worker_confinement *confinement, struct error *error);
