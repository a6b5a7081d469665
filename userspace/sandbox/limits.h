/* What each sandbox may use. */
#pragma once

#include <stdint.h>

struct sandbox_limits {
    uint64_t address_floor_ns; /* how long a learned address outlasts its TTL and its last use */
    uint64_t address_quota;
    uint64_t event_rate; /* a second */
    uint64_t event_burst;
};
