/*
 * Keeps a worker program running: starts it with a clean environment and one channel, on
 * WORKER_CHANNEL_FD, and replaces it when it ends, stops reading or breaks the protocol. Nothing
 * here waits. The program starts as root and confines itself. It also names itself, with
 * PR_SET_NAME.
 */
#pragma once

#include "base/error.h"
#include "base/message.h"

struct worker;

/* The loop calls these, never a function below. Each may close the worker. */
struct worker_owner {
    void *context;
    const char *program; /* beside this one, as "egressctl-dns" */
    const char *title;   /* for the log, as "the DNS worker" */
    struct message_limits limits;

    /* A process has started, be it the first, and knows nothing yet. */
    void (*started)(void *context);

    /* A negative errno has the process replaced. */
    int (*receive)(void *context, struct message *message);

    /* May be NULL. The process is gone, with all its descriptors, or could not be started. */
    void (*ended)(void *context);
};

/* The first process starts once the caller has given the loop back. */
int worker_open(struct event_base *loop, const struct worker_owner *owner, struct worker **worker,
                struct error *error);

/* Kills the process. The loop reaps it later. */
void worker_close(struct worker *worker);

/* While no process runs, the message is dropped: `started` follows. */
void worker_send(struct worker *worker, const struct message *message);

/* For sending in batches. NULL while no process runs, and not to be kept. */
struct message_channel *worker_channel(const struct worker *worker);

/* Kills the process, if one runs. `ended` and `started` follow. */
void worker_replace(struct worker *worker, const char *why);
