/* The daemon's side of the DNS worker: starts it, talks to it, and replaces it when it fails. */
#pragma once

#include <event2/event.h>

#include "workers/dns/listeners.h"
#include "workers/dns/protocol.h"

struct dns_supervisor;

struct dns_supervisor_owner {
    void *context;

    /* Only the question's framing has been checked. The ruling starts as DNS_OUTCOME_FAIL. */
    void (*rule)(void *context, const struct dns_question *question, struct dns_ruling *ruling);

    /* A new worker runs, and knows no sandbox yet. */
    void (*restarted)(void *context);
};

int dns_supervisor_open(struct event_base *loop, const struct dns_supervisor_owner *owner,
                        struct dns_supervisor **supervisor, struct error *error);
void dns_supervisor_close(struct dns_supervisor *supervisor);

/*
 * Returns the order's result once it is carried out. -ESRCH means that no worker runs, or that this
 * one did not obey in time and is now dead; `restarted` follows. `listeners` may be NULL.
 */
int dns_supervisor_order(struct dns_supervisor *supervisor, const struct dns_order *order,
                         const struct dns_listeners *listeners);
