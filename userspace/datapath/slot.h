/* One sandbox's place in the kernel: its entry of the map `sandboxes`, and what goes by its id. */
#pragma once

#include "datapath/tables.h"
#include "model/state.h"

struct slot {
    struct tables *tables;
    struct sandbox_ref ref;
    struct sandbox_slot *pinned; /* NULL while it has none */
};

struct slot_limits {
    uint64_t address_floor_ns; /* how long a learned address outlasts its TTL and its last use */
    uint64_t event_rate;       /* a second */
    uint64_t event_burst;
};

struct slot_counters {
    uint64_t reasons[REASON_COUNT];
    uint64_t allowed, denied, audited, lost;
    uint64_t incidental; /* of the denied, those that point to no missing rule */
};

/* Takes a free slot, `preferred` if it can. A new daemon sees it as free until it has a target. */
int slot_claim(struct tables *tables, const uint32_t *preferred, struct slot *slot,
               struct error *error);
/* Takes one as it is. */
struct slot slot_adopt(struct tables *tables, uint32_t index);
/* Takes the one of this target, which is likely at `hint`. False if there is none. */
bool slot_find(struct tables *tables, uint64_t target_id, uint32_t hint, struct slot *slot);
bool slot_is_taken(uint32_t index);
/* It keeps its id and its view, so that what a process wrote just before it exited still leaves. */
void slot_release(struct slot *slot);

void slot_set_limits(const struct slot *slot, const struct slot_limits *limits);
struct slot_counters slot_read_counters(const struct slot *slot);
/* A `sign` of -1 subtracts, modulo 2^64. */
void slot_counters_add(struct slot_counters *sum, const struct slot_counters *more, int sign);

/* As the kernel programs see them: the daemon's namespace has it, and the sandbox's has it. */
bool slot_is_host_address(const struct slot *slot, const struct address *address);
bool slot_is_local_address(const struct slot *slot, const struct address *address);

/* Returns whether that changed anything. */
bool slot_lock_down(const struct slot *slot);
bool slot_is_locked_down(const struct slot *slot);
/* Unless it is locked down. `end_ns` may be 0. */
void slot_set_lease(const struct slot *slot, uint64_t end_ns);
void slot_unlock(const struct slot *slot, uint64_t lease_end_ns);
/* Why everything is denied now, or REASON_OK. */
enum reason slot_halt_reason(const struct slot *slot);

uint64_t slot_zone(const struct slot *slot);
uint64_t slot_uploaded(const struct slot *slot, uint64_t meter);
/* The zone and the upload counts, to and from a state. */
int slot_save_usage(const struct slot *slot, struct sandbox_state *state);
int slot_restore_usage(const struct slot *slot, const struct sandbox_state *state);

/* The kernel keeps a mark for a revoked grant for as long as the store may still have the grant. */
int slot_mark_revoked(const struct slot *slot, const char *rule);
void slot_unmark_revoked(const struct slot *slot, const char *rule);
bool slot_is_revoked(const struct slot *slot, const char *rule);
