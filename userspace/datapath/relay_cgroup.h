/*
 * Where a sandbox's relay runs: a cgroup of its own, under the same hooks and slot. It is apart
 * from the workload's, whose engine would count, limit or kill it, and from the daemon's, which it
 * outlives.
 */
#pragma once

#include "datapath/slot.h"
#include "relay_abi.h"

struct relay_place {
    const struct slot *slot;
    int cgroup, netns;
};

/* Makes it, or finds it, and attaches the hooks. Returns a descriptor. Steps off the loop. */
int relay_cgroup_open(const struct slot *slot, const char *sandbox_id, struct error *error);

/* Ends this instance's relays and removes their cgroups, but for the sandboxes that `is_kept`. */
void relay_cgroups_sweep(bool (*is_kept)(const char *sandbox_id));

/*
 * Listens on loopback, and tells the slot where. The sockets are the cgroup's, so that what they
 * accept stays under its hooks. Where loopback has no IPv6, the second is -1.
 */
int relay_listeners_open(const struct relay_place *place, int fds[RELAY_LISTENERS]);

/* Starts the relay from the descriptor of its program. Returns a pidfd. */
int relay_spawn(const struct relay_place *place, int program, int control,
                const int listeners[RELAY_LISTENERS]);
