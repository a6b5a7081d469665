/*
 * What a new daemon needs to take a sandbox over. The state directory holds `ID.json` for each
 * sandbox and `KEY.policy` for each packed policy. It describes one boot, so nothing is synced.
 *
 * A change that allows more is stored before the kernel hears of it, and one that allows less
 * afterwards. Whatever moment a daemon dies at, the next finds no more allowed than was asked.
 */
#pragma once

#include "model/config.h"
#include "model/state.h"

#define STORE_VERSION 2
#define POLICY_KEY_SIZE 65 /* the SHA-256 of a packed policy, in hexadecimal */

/* Where the kernel enforces a sandbox. */
struct placement {
    uint64_t target_id; /* as in its slot */
    uint64_t netns_inode;
    uint64_t owner_started;
};

struct stored_sandbox {
    char *id;
    uint64_t created; /* in Unix seconds */
    uint32_t slot, kernel_id;
    struct placement placement;
    bool is_stopped; /* its target is gone, and it waits for the workload's next start */
    char *policy_key;
    struct sandbox_config config;
    struct sandbox_state state;
};

struct stored_sandboxes {
    struct stored_sandbox *items;
    size_t count;
};

void stored_sandboxes_clear(struct stored_sandboxes *sandboxes);

/* Reads this boot's sandboxes, oldest first, and logs the damaged. Fails on a newer format. */
int store_load(struct stored_sandboxes *sandboxes, struct error *error);
int store_save(const struct stored_sandbox *sandbox, struct error *error);
/* For a full disk: uses the room that its file has, and returns whether that was enough. */
bool store_overwrite(const struct stored_sandbox *sandbox);
void store_remove(const char *id);

void store_policy_key(const char *packed, char key[POLICY_KEY_SIZE]);
int store_save_policy(const char *key, const char *packed, struct error *error);
int store_load_policy(const char *key, char **packed, struct error *error);
/* Returns a descriptor, or -1. */
int store_open_policy(const char *key);
/* In bytes, or 0. */
size_t store_policy_size(const char *key);
void store_remove_policy(const char *key);

/* Removes each file whose id or key `is_used` does not know. */
void store_sweep(bool (*is_used)(const char *stem));
