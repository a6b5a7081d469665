/* Which sandboxes have ended, found by reading ahead in the audit trail. */
#pragma once

#include "base/json.h"
#include "events/reader.h"

/* Starts zeroed, but for `path`. */
struct endings {
    const char *path;
    struct eventreader *ahead;
    json_t *ended; /* a set of sandbox ids */
};

/* Whether the event's sandbox has a later detach. Ask in the order of the events. */
bool endings_follow(struct endings *endings, const json_t *event);

void endings_clear(struct endings *endings);
