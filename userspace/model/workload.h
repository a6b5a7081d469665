/*
 * What a workload's next start inherits from its last, so that exiting resets none of its limits.
 * Whoever starts it, such as the OCI runtime or a unit's hook, asks for the same each time. What an
 * operator has changed since then wins, until the starter itself asks for something else.
 */
#pragma once

#include "model/config.h"
#include "model/state.h"

/* The state of a first start. `text` has its rules, where they came as text. */
struct sandbox_state workload_first_state(const struct sandbox_config *config, const char *text);

/* Format 1 has no record of a start, so the sources that it has stand for that. */
void workload_complete_state(const struct sandbox_config *config, struct sandbox_state *state);

/*
 * If a state file is lost, the kernel still has the hash of its workload, which gives the identity
 * by which the next start finds it. No workload has the hash 0, and that the identity NULL.
 */
uint64_t workload_hash(const char *workload);
char *workload_lost_identity(uint64_t hash);
struct sandbox_state workload_lost_state(void);

/* Notes that a reload has given the sandbox these sources. */
void workload_note_reload(struct sandbox_state *state, const struct sandbox_sources *sources);

/* Whether a start with this first state keeps the last one's rules, under its own ceiling. */
bool workload_keeps_rules(const struct sandbox_state *first, const struct sandbox_state *last);

/* Turns a start's own config and first state into those that it runs with. */
void workload_inherit(struct sandbox_config *config, struct sandbox_state *state,
                      const struct sandbox_config *last_config, const struct sandbox_state *last);

/* Whether a next start would inherit anything. */
bool workload_has_history(const struct sandbox_config *config, const struct sandbox_state *state);
