/*
 * What a new daemon needs to take a sandbox over. The state directory holds `ID.json` for each
 * sandbox and `KEY.policy` for each packed policy. It describes one boot, so nothing is synced.
 *
 * A sandbox's file is written before the kernel changes and removed after, so whatever moment a
 * daemon dies at, the next one finishes the change by applying the file.
 */
#pragma once

#include "sandbox/sandbox.h"

#define STATE_VERSION 1

/* Points into `json`. */
struct saved_sandbox {
    json_t *json;
    const char *id;
    const json_t *spec;
    const char *policy_key;
    const char *boot;
    json_int_t created, kernel_id, target_id, netns_inode, owner_started;
};

/* Stores the sandbox as it will be with this spec and policy. */
int state_save(const struct sandbox *sandbox, const struct sandbox_spec *spec,
               const struct ruleset *ruleset, const char *packed, struct error *error);

/* The same after a change to the spec alone. The second is for a change that holds regardless. */
int state_save_again(const struct sandbox *sandbox, struct error *error);
void state_save_or_log(const struct sandbox *sandbox);
void state_remove(const struct sandbox *sandbox);

/* Removes a stored policy if the reference that the caller holds is its last. */
void state_release_policy(const struct ruleset *ruleset);

/* Reads this boot's sandboxes, oldest first, and logs the damaged. Fails on a newer format. */
int state_load(struct saved_sandbox **saved, size_t *count, struct error *error);
int state_load_policy(const char *key, char **packed, struct error *error);

/* Removes every file that no sandbox uses. */
void state_sweep(const struct sandboxes *all);
