/* Which events a reader wants, or may see. */
#pragma once

#include <stdint.h>

#include "base/json.h"
#include "base/strings.h"

/* Starts zeroed, which takes every event. Each member that is set must match. */
struct event_filter {
    char *sandbox; /* as eventreader_is_about() takes it. A bare name is of the reader's own */
    bool ignores_container_names; /* another sandbox has a better claim to that word */
    struct labels labels;
    uint32_t member_uid; /* the reader, or 0 for root, who sees everyone's */
};

/* A loss of events that names no sandbox may have been any one's, so every filter takes it. */
bool event_filter_takes(const struct event_filter *filter, const char *line);

bool event_filter_takes_all(const struct event_filter *filter);
void event_filter_clear(struct event_filter *filter);

/* Whether it, or the last of the repeats that it counts, is from that moment or later. */
bool event_is_since(const json_t *event, int64_t since_ns);
