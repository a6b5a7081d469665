/* Counters and table sizes, as numbers. */
#pragma once

#include "abi.h"
#include "base/histogram.h"
#include "sandbox/sandboxes.h"

#define USAGE_MAPS 4

struct usage_counters {
    uint64_t reasons[REASON_COUNT];
    uint64_t allowed, denied, audited, lost;
};

struct sandbox_usage {
    const char *name;
    struct usage_counters counters;
    uint64_t learned;
};

struct host_usage {
    struct usage_counters counters; /* since this daemon started, of sandboxes now gone too */
    struct histogram lookups;
    uint64_t learned_quota;
    struct map_usage {
        const char *name;
        uint64_t entries, capacity;
    } maps[USAGE_MAPS];
};

struct sandbox_usage usage_of_sandbox(const struct sandbox *sandbox);
struct host_usage usage_of_host(const struct sandboxes *all);

/* Leaves out of the host's counters what the sandboxes did under earlier daemons. */
void usage_start(struct sandboxes *all);

/* Keeps in the host's counters those of a sandbox that is about to go. */
void usage_retire(const struct sandbox *sandbox);
