/* Where a Unix address leads, and whether the workload may go there. */
#pragma once

#include "cli/run/broker/caller.h"
#include "cli/run/broker/context.h"
#include "cli/run/broker/own.h"

/* Starts as DESTINATION_EMPTY. */
struct destination_socket {
    struct unix_address address; /* for the broker to use: the workload cannot redirect it */
    int file;                    /* what that address names, unless it is abstract */
    int own;                     /* the socket itself, if it is the sandbox's */
};

#define DESTINATION_EMPTY ((struct destination_socket){.file = -1, .own = -1})

/*
 * `client` is the caller's socket. Returns -EPERM once it has reported a refusal, or else the error
 * that the call would have had with no sandbox.
 */
int destination_open(const struct broker_context *context, const struct caller *caller, int client,
                     const struct unix_address *asked, struct destination_socket *destination);
void destination_clear(struct destination_socket *destination);
