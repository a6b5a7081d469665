/*
 * The requests that `ask` rules raise. The spec's "requests" is an object of them by id, each with
 * "name", "rule" (the grant that approves it), "origin", "created", "until" and perhaps "rejected".
 * One that a connection raised also has its "protocol" and "port".
 */
#pragma once

#include "sandbox/controls/controls.h"

/* Raises the request for a name that the ask rule `rule` covers, unless it has been already. */
struct lookups_request approvals_raise(struct sandbox *sandbox, const char *name, size_t rule);

/* Does the same for a denied connection, if an ask rule covers it, and sets its `request_id`. */
void approvals_note_denial(struct sandbox *sandbox, struct record *record);

/* Also drops those that the policy no longer asks about. Returns when to call it again, or FOREVER.
 */
uint64_t approvals_expire(struct sandbox *sandbox, uint64_t now);

/* Logs a denial for each request that is still waiting. */
void approvals_abandon(struct sandbox *sandbox);

int approvals_answer_pending(const struct control_call *call);
int approvals_answer_approve(const struct control_call *call);
int approvals_answer_reject(const struct control_call *call);
