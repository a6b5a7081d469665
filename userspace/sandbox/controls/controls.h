/*
 * What changes a running sandbox without a new policy: grants, approvals, its lease and lockdown.
 * Each is kept as a member of the sandbox's spec, so that it is stored and restored with it.
 */
#pragma once

#include "sandbox/sandbox.h"

/* One request of the control socket: see sandboxes_control(). */
struct control_call {
    struct sandboxes *all;
    const json_t *request;
    const json_t *by;
    json_t *result; /* an object, for the answer to fill in */
    struct error *error;
};

/* The sandbox that the request's "name" names, or NULL and an error. */
struct sandbox *controls_sandbox(const struct control_call *call);

/* When the request's "for" ends, on the boot-time clock. FOREVER if it has none. */
uint64_t controls_deadline(const json_t *request);

/* Whole seconds from now, rounded up, or NULL for FOREVER. */
json_t *controls_seconds_left(uint64_t until_ns);

/* The deadline under `key`, or FOREVER; and the member that stands for one. */
uint64_t controls_until(const json_t *object, const char *key);
json_t *controls_until_json(uint64_t until_ns);

/* Whether the sandbox has anything that could expire. */
bool controls_are_in_use(const struct sandbox *sandbox);

/* Has the loop call the three *_expire() functions soon, and from then on when each asks. */
void controls_wake(struct sandbox *sandbox);

/* Adds "zone", "grants" and "uploads" to a status. */
void controls_describe(const struct sandbox *sandbox, json_t *status);
