/*
 * A workload that runs already has addresses from lookups that its sandbox never saw. So the names
 * that its policy spells out are looked up for it, before it is enforced.
 */
#pragma once

#include "daemon/sandbox.h"

/* Starts zeroed. */
struct prefetch {
    struct strings names;
    struct mnl_socket *routes; /* of the workload's network namespace; NULL for the host's */
    struct prefetched {
        char *name, *origin; /* as for `learn` in struct lookups_owner */
        struct address address;
        uint32_t ttl;
    } * answers;
    size_t answer_count;
};

/*
 * In a task. Waits two seconds at most, and does nothing for a workload that has yet to start.
 * `caller` is the process that asks for the attach.
 */
void prefetch_look_up(struct prefetch *prefetch, const struct sandbox_config *config,
                      const struct policy *policy, pid_t caller, struct strings *warnings);

/* Opens the addresses in a generation that is not published yet. Returns 0 or a negative errno. */
int prefetch_learn(const struct prefetch *prefetch, const struct slot *slot,
                   struct generation *first);

/* The same for a container's neighbours, which are known only once its sandbox runs. */
void prefetch_learn_neighbours(const struct prefetch *prefetch, struct sandbox *sandbox);

void prefetch_clear(struct prefetch *prefetch);
