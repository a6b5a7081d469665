/* When a learned address opens, how long it stays, and which ones make room at the quota. */
#pragma once

#include "daemon/sandbox.h"

void addresses_set_quota(size_t pairs);

/* Of an address that is learned now. */
struct learned_times addresses_times(const struct slot *slot, uint32_t ttl);

/* For an answer that is about to go to the workload. -EAGAIN while it must wait for room. */
int addresses_learn(struct sandbox *sandbox, struct learned_names names,
                    const struct address *address, uint32_t ttl);

/* From now until addresses_stop(), an open connection counts as a use of its address. */
void addresses_keep_renewed(struct sandbox *sandbox);
void addresses_stop(struct sandbox *sandbox);

/* When it closes to new connections, on the boot-time clock. */
uint64_t addresses_expiry(const struct sandbox *sandbox, const struct address *address);

/* Drops each name of the address that `keep` does not want. For a task; locks the sandbox. */
void addresses_close(struct sandbox *held, const struct address *address,
                     bool (*keep)(const char *name, void *context), void *context);
