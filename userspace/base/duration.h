/* Lengths of time and moments, as people type them. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Such as 30s, 10m, 1h30m or 2d: above zero, and up to ten years. */
int duration_parse(const char *text, uint64_t *ns, struct error *error);

/* An RFC 3339 time, as nanoseconds since 1970. Returns 0 or -EINVAL. */
int duration_parse_rfc3339(const char *text, int64_t *ns);

/* A duration ago, or an RFC 3339 time. */
int duration_parse_moment(const char *text, int64_t *ns, struct error *error);
