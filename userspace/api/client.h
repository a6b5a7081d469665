/*
 * The commands' end of the control socket. A connection carries one request and one reply, framed
 * as daemon/protocol.h says. A request has "command" and that command's members:
 *
 *   attach   "spec", "policy" (packed)
 *   reload   "name", "changes", "policy"
 *   move     "name", "netns", "labels"
 *   detach   "name", or "all": true       the result is {"detached": [...]}
 *   list                                  the result is {"sandboxes": [...]}
 *   summary  "name"
 *   status   "name"
 *   refusal  "name", "reason" ("unix-socket" or "socket-family"), and perhaps "socket", "pid",
 *            "uid", "comm", "exe", "count" and "incidental": true
 *   grant, revoke      "name", "rule", and for a grant perhaps "for" (seconds)
 *   renew              "name", "for"
 *   lockdown, unlock   "name" or "labels"  the result is {"sandboxes": [...]}
 *   pending                                the result is {"requests": [...]}
 *   approve, reject    "id", and for an approval perhaps "for"
 *   flush                                 returns once the events so far are in the file
 *   ping                                  does nothing
 *
 * sandbox/sandboxes.h describes the members and the other results.
 */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* Starts the daemon if none runs. Returns 0 and the result, or a negative errno and its message. */
int client_call(const json_t *request, json_t **result, struct error *error);

struct client_errand {
    void (*run)(void *context);
    void *context;
};

/* The same, and runs the errand once: while the daemon works, if the request reaches it. */
int client_call_meanwhile(const json_t *request, struct client_errand errand, json_t **result,
                          struct error *error);

/* The same for a caller that starts the daemon itself: fails if none runs. */
int client_call_running(const json_t *request, json_t **result, struct error *error);

/* Returns -EPERM, with the fix, unless the caller is root. */
int client_check_root(struct error *error);
