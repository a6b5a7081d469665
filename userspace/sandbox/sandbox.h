/* A sandbox and the set of them, as the files of this directory share them. */
#pragma once

#include "daemon/lookups/lookups.h"
#include "datapath/locals.h"
#include "sandbox/maps/learned.h"
#include "sandbox/sandboxes.h"
#include "sandbox/spec.h"
#include "sandbox/usage.h"

#define SANDBOX_ID_LENGTH 16

struct target;

/* How the code that speaks to a container engine takes part in the sandboxes' lives. */
struct sandbox_observer {
    void *context;

    /* After each change that sandbox_log_change() logs. */
    void (*changed)(void *context, const struct sandbox *sandbox, enum record_type type,
                    const json_t *by);

    enum neighbourhood (*find_neighbours)(void *context, const struct sandbox *sandbox,
                                          const char *name, struct dns_neighbours *found);
};

struct sandboxes {
    struct event_base *loop;
    struct eventlog *log;
    const struct sandbox_observer *observer; /* may be NULL */
    struct kernel kernel;
    struct tables tables;
    uint32_t epoch; /* marks what this daemon wrote */
    struct locals *host_addresses;
    struct lookup_service *resolver;
    struct intake *intake;
    struct watcher *watcher;
    struct event *guard_collector;
    struct event *tenancy_check;
    uint32_t tenancy_turn; /* the slot that it starts at next */
    struct event *trace_sweeper;
    struct route_watch *route_watch; /* target_interface.c */

    struct sandbox_limits limits;
    struct usage_counters usage_offset; /* usage.c */
    bool usage_started;

    struct sandbox *list;
    struct sandbox *by_slot[MAX_SANDBOXES];
    uint32_t next_slot;
};

/* What ties a sandbox to its network namespace. */
struct sandbox_network {
    int netns;
    uint64_t netns_inode;
    struct locals *addresses; /* NULL in the host's namespace */
    struct dns_listeners listeners;
    struct lookups *lookups;

    uint32_t *veths; /* guards.c: the indexes of the host's ends */
    size_t veth_count;
    bool guards_loopback;
};

struct sandbox {
    struct sandboxes *all;
    struct sandbox_spec spec;
    char id[SANDBOX_ID_LENGTH + 1];
    int64_t created;
    char *damage; /* why its stored policy could not be restored, or NULL */

    struct sandbox_ref ref;
    struct sandbox_slot *slot;
    const struct target *target;
    uint64_t target_id;  /* as in the slot */
    int cgroup;          /* negative for an interface */
    struct guest *guest; /* NULL for a cgroup */
    struct sandbox_network network;

    struct ruleset *ruleset;
    struct learned learned;
    struct event *renewal; /* addresses.c */

    struct rule_count *rule_counts; /* decisions.c */

    uint64_t *doomed; /* connections.c: cookies of sockets to end */
    size_t doomed_count;
    struct event *reaper;

    struct event *controls_timer; /* controls.c */
    bool is_cut_off;              /* halt.c: its connections have been ended */

    int parent_watch; /* watch.c */
    uint64_t owner_started;
    struct event *owner_exit;

    struct sandbox *prev, *next;
};

/* In the set, but with no slot yet. */
struct sandbox *sandbox_new(struct sandboxes *all, const struct target *target);

/* Takes a free slot and resets it. It stays free in the kernel until it has a `target_id`. */
int sandbox_claim_slot(struct sandbox *sandbox, struct error *error);

/* Marks the slot as used and attaches the programs. */
int sandbox_enforce(struct sandbox *sandbox, struct error *error);

/* Frees the daemon's side, and the map entries too unless the daemon is ending. */
void sandbox_free(struct sandbox *sandbox);

/* Frees the slot and the stored state as well. The programs are detached, or the cgroup gone. */
void sandbox_remove(struct sandbox *sandbox);

/* As the kernel programs see them: the daemon's namespace has it, and the sandbox's has it. */
bool sandbox_is_host_address(const struct sandbox *sandbox, const struct address *address);
bool sandbox_is_local_address(const struct sandbox *sandbox, const struct address *address);

/* Adds the sandbox's own fields and appends the record to the log. */
void sandbox_log(const struct sandbox *sandbox, struct record *record);

/* Logs a change that `by` made, or that the daemon made when that is NULL. Takes over `details`. */
void sandbox_log_change(const struct sandbox *sandbox, enum record_type type, const json_t *by,
                        json_t *details);

/* Puts the daemon's current limits into effect. */
void sandbox_apply_limits(struct sandbox *sandbox);
