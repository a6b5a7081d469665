#include "daemon/lookups/aliases.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"

/* A client may ask for the target well after the record that named it has expired. */
#define GRACE_SECONDS 300

/* An expired alias, else a new slot, else the alias that expires first. */
static struct lookup_alias *find_room(struct lookup_aliases *aliases, uint64_t now)
{
    struct lookup_alias *first = aliases->list;

    for (size_t i = 1; i < aliases->count; i++)
        if (aliases->list[i].expiry < first->expiry)
            first = &aliases->list[i];
    if (aliases->count && (first->expiry <= now || aliases->count == LOOKUP_ALIASES_MAX))
        return first;
    APPEND(aliases->list, aliases->count, (struct lookup_alias){0});
    return &aliases->list[aliases->count - 1];
}

bool lookup_aliases_add(struct lookup_aliases *aliases, const char *target, const char *origin,
                        uint64_t now, uint32_t ttl)
{
    const uint64_t expiry = now + (ttl + GRACE_SECONDS) * NS_PER_SECOND;

    for (size_t i = 0; i < aliases->count; i++) {
        struct lookup_alias *alias = &aliases->list[i];

        if (strcmp(alias->target, target) == 0 && strcmp(alias->origin, origin) == 0) {
            if (alias->expiry < expiry)
                alias->expiry = expiry;
            return false;
        }
    }

    struct lookup_alias *slot = find_room(aliases, now);
    const struct lookup_alias evicted = *slot;

    *slot = (struct lookup_alias){xstrdup(target), xstrdup(origin), expiry};
    free(evicted.target);
    free(evicted.origin);
    return evicted.expiry > now;
}

const char *lookup_aliases_next(const struct lookup_aliases *aliases, const char *target,
                                uint64_t now, size_t *cursor)
{
    while (*cursor < aliases->count) {
        const struct lookup_alias *alias = &aliases->list[(*cursor)++];

        if (alias->expiry > now && strcmp(alias->target, target) == 0)
            return alias->origin;
    }
    return NULL;
}

void lookup_aliases_clear(struct lookup_aliases *aliases)
{
    for (size_t i = 0; i < aliases->count; i++) {
        free(aliases->list[i].target);
        free(aliases->list[i].origin);
    }
    free(aliases->list);
    *aliases = (struct lookup_aliases){0};
}
