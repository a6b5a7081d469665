/* What attaching and restoring share, and a sandbox's end. For a task that has locked it. */
#pragma once

#include "daemon/limits.h"
#include "daemon/sandbox.h"

/* For the sandboxes that exist as well. Needs no lock. */
void lifecycle_set_limits(const struct sandbox_limits *limits);

/* Gives a sandbox that has its slot a backend, which has found no target yet. */
void lifecycle_equip(struct sandbox *sandbox, const struct backend_ops *ops);

/* Held from the check that a target is free until it has the programs, and while it loses them. */
extern struct task_lock lifecycle_targets;

/* The sandbox runs from here on, or is a stopped one. */
void lifecycle_run(struct sandbox *sandbox);
void lifecycle_note_stopped(struct sandbox *sandbox);

/* Lets go of all that it has in the kernel, but for its slot. The programs are off the target. */
void lifecycle_dismantle(struct sandbox *sandbox, bool at_once);

/*
 * Removes enforcement, once its events are in the log. The cgroup of a sandbox with an owner is
 * emptied and removed first. `by` is NULL when its target is gone, and then it may only stop.
 */
int lifecycle_detach(struct sandbox *sandbox, const struct actor *by, struct error *error);

/* Has its backend catch up, which ends or stops the sandbox if its target is gone. */
void lifecycle_tend(struct sandbox *sandbox);

/* Needs no lock. Does that for each sandbox whose cgroup has been removed by now. */
void lifecycle_notice_removals(void);

/* Of the sandboxes that have ended, less what all had counted before this daemon started. */
extern struct slot_counters lifecycle_past_counters;
