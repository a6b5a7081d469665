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

/* Notes that a reload has given the sandbox these sources. */
void workload_note_reload(struct sandbox_state *state, const struct sandbox_sources *sources);

/* Whether a start with this first state keeps the last one's rules, under its own ceiling. */
bool workload_keeps_rules(const struct sandbox_state *first, const struct sandbox_state *last);

/* Turns a start's own config and first state into those that it runs with. */
void workload_inherit(struct sandbox_config *config, struct sandbox_state *state,
                      const struct sandbox_config *last_config, const struct sandbox_state *last);

/* Whether a next start would inherit anything. */
bool workload_has_history(const struct sandbox_config *config, const struct sandbox_state *state);
