/* The CNAME and SRV targets that one sandbox may look up, each on behalf of an allowed name. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LOOKUP_ALIASES_MAX 1024

/* All zeros is empty. Times are nanoseconds of any one clock. */
struct lookup_aliases {
    struct lookup_alias {
        char *target;
        char *origin;
        uint64_t expiry;
    } * list;
    size_t count;
};

/* Returns whether it had to evict an alias that was still good. */
bool lookup_aliases_add(struct lookup_aliases *aliases, const char *target, const char *origin,
                        uint64_t now, uint32_t ttl);

/* The next name that `target` stands for, or NULL. `cursor` starts at 0. */
const char *lookup_aliases_next(const struct lookup_aliases *aliases, const char *target,
                                uint64_t now, size_t *cursor);

void lookup_aliases_clear(struct lookup_aliases *aliases);
