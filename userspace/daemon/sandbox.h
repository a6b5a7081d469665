/*
 * A sandbox as the daemon holds it, and the list of them.
 *
 * The loop may read any sandbox. A change that takes more than one turn of the loop is made in a
 * task that has locked the sandbox, so its changes happen one at a time, and hold up no other's. A
 * lockdown takes no lock.
 */
#pragma once

#include "base/timer.h"
#include "daemon/backend/backend.h"
#include "daemon/lookups/lookups.h"
#include "daemon/policies.h"
#include "datapath/generation.h"

#define SANDBOX_ID_SIZE 17
#define MAX_CHORES 8

enum sandbox_phase {
    SANDBOX_STARTING,
    SANDBOX_RUNNING,
    SANDBOX_STOPPED, /* its target is gone, and its state waits for the workload's next start */
    SANDBOX_ENDED,   /* out of the list, and freed with its last reference */
};

struct sandbox;

/* Work that the daemon does for a running sandbox unasked, in a task that has locked it. */
typedef void sandbox_chore(struct sandbox *sandbox);

struct sandbox {
    char id[SANDBOX_ID_SIZE];
    uint64_t created;
    enum sandbox_phase phase;
    struct sandbox_config config;
    struct sandbox_state state;
    struct placement placement;
    struct shared_policy *policy;

    /* Why it could not be restored, and denies everything. The store keeps the key that it had. */
    char *damage, *damaged_policy_key;
    bool is_unsaved;
    bool is_going_free; /* a detach has found it unlocked, so a lockdown comes too late */
    uint64_t lockdown_asked_ns;
    struct strings revoked;     /* the grants that the store may still have */
    struct grants ended_grants; /* the latest, each with its end on the real-time clock */

    /* While it runs. */
    struct slot slot;
    struct generation generation;
    struct backend *backend;
    struct lookups *lookups; /* NULL while it has no resolver */
    uint64_t lookups_opened_ns;
    struct relay *relay;         /* NULL while nothing needs one, or it has no namespace */
    struct held_requests *held;  /* NULL until a request has waited in its relay */
    struct sandbox_proxy *proxy; /* NULL unless it is behind one */
    struct supply *supply;       /* the values of its secrets */
    struct traffic_table *traffic;
    struct address_aging {
        struct timer renewal, eviction;
        uint64_t flushed_ns;
        size_t in_use;
        bool is_full;
    } aging;
    struct timer controls;
    uint64_t cut_wanted_ns; /* since when a halt waits for its connections to be ended, or 0 */
    struct rule_count *rule_counts;
    struct slot_counters final_counters;
    struct traffic_sum final_traffic;

    size_t references;
    struct task_lock lock, reloading;
    sandbox_chore *chores[MAX_CHORES];
    bool is_queued;
    struct sandbox *prev, *next, *next_queued;
};

/* Adds one to the list. The caller has a reference and the lock. Takes over the config and state.
 */
struct sandbox *sandbox_new(struct tables *tables, struct sandbox_config config,
                            struct sandbox_state state);
/* Takes it out of the list. */
void sandbox_delist(struct sandbox *sandbox);
/* Call it once it has its slot. */
void sandbox_note_slot(struct sandbox *sandbox);

/* Only a task may drop a reference. */
struct sandbox *sandbox_hold(struct sandbox *sandbox);
void sandbox_release(struct sandbox *sandbox);
DEFINE_CLEANUP(struct sandbox *, sandbox_release)

/* Takes a reference and the lock. Returns NULL, and neither, if it has ended meanwhile. */
struct sandbox *sandbox_lock(struct sandbox *sandbox);
void sandbox_unlock(struct sandbox *sandbox);
DEFINE_CLEANUP(struct sandbox *, sandbox_unlock)

/* Sandboxes take turns at their chores. One that waits already is not added again. */
void sandbox_defer(struct sandbox *sandbox, sandbox_chore *chore);

/* Has its controls looked at soon: what has expired, and what a command did with no daemon. */
void sandbox_wake_controls(struct sandbox *sandbox);

/* With its grants, while it runs. */
static inline const struct policy *sandbox_policy(const struct sandbox *sandbox)
{
    return sandbox->generation.policy ?: sandbox->policy->policy;
}

static inline bool sandbox_is_locked_down(const struct sandbox *sandbox)
{
    return sandbox->state.is_locked || slot_is_locked_down(&sandbox->slot);
}

/* The one that it has entered, or 0. */
static inline uint64_t sandbox_zone(const struct sandbox *sandbox)
{
    return sandbox->slot.pinned ? slot_zone(&sandbox->slot) : sandbox->state.zone;
}

/* In the order of creation. */
struct sandbox *sandboxes_first(void);
/*
 * By name or id, among those that the user sees. A stopped one gives way to any other. Each gives
 * NULL if there is none. The second goes by any name, as model/name_search.h says.
 */
struct sandbox *sandboxes_find(const char *name, uint32_t uid);
int sandboxes_resolve(const char *word, uint32_t uid, struct sandbox **found, struct error *error);
struct sandbox *sandboxes_find_workload(const char *workload);
struct sandbox *sandboxes_find_ref(struct sandbox_ref ref);

/* References to several, for a walk that gives the loop back on its way. Starts zeroed. */
struct selection {
    struct sandbox **items;
    size_t count;
};

void selection_add(struct selection *selection, struct sandbox *sandbox);
struct selection selection_of_all(void);
void selection_clear(struct selection *selection);
