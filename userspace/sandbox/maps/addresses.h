/* When a learned address opens, how long it stays, and which one makes room at the quota. */
#pragma once

#include "sandbox/sandbox.h"

/* For an answer that is about to go to the workload. -ENOSPC when all the quota is in use. */
int addresses_learn(struct sandbox *sandbox, const char *name, const struct address *address,
                    uint32_t ttl);

/* Adds a pair to `learned` if `policy` allows it anything. */
int addresses_admit(const struct sandbox *sandbox, const struct policy *policy,
                    struct learned *learned, const char *name, const struct address *address,
                    struct learned_times times);

/* From now on, an open connection counts as a use of its address. */
void addresses_keep_renewed(struct sandbox *sandbox);

/* When it closes to new connections, on the boot-time clock. */
uint64_t addresses_expiry(const struct sandbox *sandbox, const struct learned_address *entry);
