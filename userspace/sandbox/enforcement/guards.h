/* The TC guards of a cgroup sandbox that has a network namespace of its own. */
#pragma once

#include "sandbox/sandbox.h"

/* Guards loopback and the host's end of each veth. Call it again when the links change. */
int guards_update(struct sandbox *sandbox, struct error *error);

/* Takes the guard off loopback, and gives up the sandbox's claim on the veths. */
void guards_release(struct sandbox *sandbox);

/* Takes the guards off the veths that no sandbox claims. It waits for the kernel on each. */
void guards_collect(struct sandboxes *all);
void guards_collect_from(struct sandboxes *all, const uint32_t *veths, size_t count);

/*
 * Calls `visit` with each interface whose guard may drop allowed traffic and, for a workload that
 * writes frames, each through which one could leave unchecked.
 */
void guards_visit_gaps(const struct sandbox *sandbox, bool writes_frames,
                       void (*visit)(const char *interface, const char *why, void *context),
                       void *context);

/* Whether the namespace has a veth that is guarded for this sandbox. */
bool guards_lead_to(const struct sandbox *sandbox, int netns);
