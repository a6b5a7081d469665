/* What each sandbox may use. */
#pragma once

#include "datapath/slot.h"

struct sandbox_limits {
    struct slot_limits slot;
    uint64_t address_quota;
};
