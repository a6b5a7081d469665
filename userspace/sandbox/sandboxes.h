/* Every sandbox of this instance: what the daemon's commands act on. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/json.h"
#include "events/log.h"
#include "sandbox/limits.h"

struct sandboxes;
struct sandbox;

/* Loads the kernel programs, adopts what an earlier daemon left, and starts the resolver. */
int sandboxes_open(struct event_base *loop, struct eventlog *log,
                   const struct sandbox_limits *limits, struct sandboxes **out,
                   struct error *error);

/* Frees the daemon's side only. The kernel goes on enforcing. */
void sandboxes_close(struct sandboxes *all);

/* For the sandboxes that exist as well. */
void sandboxes_set_limits(struct sandboxes *all, const struct sandbox_limits *limits);

/* Detaches the sandboxes whose cgroup is gone, without waiting for the loop to notice. */
void sandboxes_poll(struct sandboxes *all);

/* Writes out all that has been decided so far. */
void sandboxes_flush(struct sandboxes *all);

/* By name or by id; NULL if there is none. */
struct sandbox *sandboxes_find(const struct sandboxes *all, const char *name);

/* Whether the process is in a sandbox of any instance. True as well when that cannot be told. */
bool sandboxes_contain_process(const struct sandboxes *all, pid_t pid);

/* In the order of creation. Start with NULL. */
struct sandbox *sandboxes_next(const struct sandboxes *all, const struct sandbox *previous);

/*
 * Enforces a new sandbox. `json` is the object that sandbox/spec.h describes, `packed` a packed
 * policy and `by` who asked, for the event. Changes nothing when it fails.
 *
 * `summary` is sandbox_summary() with "cut", the number of open connections that were ended, and
 * "warnings", an array of sentences.
 */
int sandbox_attach(struct sandboxes *all, const json_t *json, const char *packed, const json_t *by,
                   json_t **summary, struct error *error);

/*
 * Swaps the policy. `changes` has the new "sources" and, if it changes, the "mode". The old policy
 * stays when it fails.
 *
 * `summary` is sandbox_summary() with "cut", and policy_difference() as "difference".
 */
int sandbox_reload(struct sandbox *sandbox, const json_t *changes, const char *packed,
                   const json_t *by, json_t **summary, struct error *error);

/*
 * For a cgroup whose next processes will be in the namespace at `netns`. It stays enforced, with
 * its lockdown, lease, grants, zone and counts. `labels` replace its own.
 */
int sandbox_move(struct sandbox *sandbox, const char *netns, json_t *labels, struct error *error);

/*
 * Removes enforcement and frees the sandbox, once its events are in the log. The cgroup of a
 * sandbox with an owner is emptied and removed first: its command never runs unfiltered.
 *
 * `summary` is sandbox_summary().
 */
int sandbox_detach(struct sandbox *sandbox, const json_t *by, json_t **summary,
                   struct error *error);

/*
 * "name", "id", "kind" ("run" or "cgroup"), "target" (a path), "mode", "policy" (the digest),
 * "rule_count", "sources", "labels", "created" (Unix seconds), and "totals": {"allowed", "denied",
 * "incidental" (the denials that point to no missing rule), "audited", "lost"}.
 */
json_t *sandbox_summary(struct sandbox *sandbox);

/*
 * The summary, and "layers" (names), "resolver": {"port", "upstreams"}, "not_covered": [{"what",
 * "why"}], "reasons": {REASON: count}, "rules": [{"rule", "origin", "count"}] and "learned":
 * [{"name", "address", "expires_in"}].
 */
json_t *sandbox_status(struct sandbox *sandbox);

/* Counts and logs a refusal that `run` made itself: see daemon/client.h. */
int sandbox_report_refusal(struct sandbox *sandbox, const json_t *request, struct error *error);

/* Answers a request for a grant, an approval, a lease or a lockdown: see daemon/client.h. */
int sandboxes_control(struct sandboxes *all, const json_t *request, const json_t *by,
                      json_t **result, struct error *error);
