/* Puts a sandbox under other rules or grants. For a task that has locked it. */
#pragma once

#include "daemon/sandbox.h"

/* What is NULL stays. The sandbox takes copies. */
struct swap {
    struct shared_policy *policy;
    const struct sandbox_sources *sources; /* goes with `policy` */
    const bool *audit;
    const struct grants *grants;

    /* It only takes away, so it holds even where the disk or the kernel's maps are full. */
    bool must_hold;

    /* What it replaced, from a successful swap_apply() until swap_finish(). */
    struct shared_policy *old_policy;
    struct generation old_generation;
    uint64_t applied_ns;
};

/*
 * Builds the next generation, stores the sandbox and switches the kernel over. Nothing changes when
 * it fails. It keeps the loop from the switch on, so the caller's event comes before any other.
 */
int swap_apply(struct sandbox *sandbox, struct swap *swap, struct error *error);
void swap_finish(struct sandbox *sandbox, struct swap *swap);

/* For a first generation: has the kernel and the resolver use it. Takes it over. */
void swap_publish(struct sandbox *sandbox, const struct shared_policy *shared,
                  struct generation *next);

/* Its grants, less those that the kernel has a mark for. The caller clears them. */
struct grants swap_unrevoked(const struct sandbox *sandbox, const struct grants *grants);
