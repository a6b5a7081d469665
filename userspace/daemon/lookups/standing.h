/* On whose behalf a name may be looked up: its own, and that of allowed names that point to it. */
#pragma once

#include "daemon/lookups/judge.h"

#define ORIGINS_MAX 16

struct standing {
    struct policy_decision decision;
    char origins[ORIGINS_MAX][NAME_SIZE];
    size_t count;
    struct lookups_limits limits;
};

void standing_find(const struct lookup_judge *judge, const char *name, struct standing *standing);
