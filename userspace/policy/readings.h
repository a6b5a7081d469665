/*
 * The ways in which servers read a path. Each takes some of a few steps, such as decoding escapes
 * or resolving dot segments, and a chain of servers takes them in any order and more than once. So
 * the readings of a path are all that any sequence of those steps makes of it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct reading {
    const char *text; /* starts with a slash, and may still have escapes */
    size_t length;
    uint32_t hash;
    uint16_t parent, step; /* what it was made from, and how */
};

/* Must not move. */
struct readings {
    struct reading *all; /* the first is the path as it is spelled */
    size_t count;
    size_t strict_count; /* those after it count only against a request: see trim_segments() */
    bool are_too_many;   /* so some are missing */
    bool has_dot_segment;
    bool leaves_root;

    struct reading spelled;
    size_t bytes;
};

/* `path` has no query, and must outlive the readings. An ordinary one costs no allocation. */
void readings_find(struct readings *readings, const char *path, size_t length);
void readings_clear(struct readings *readings);

/* Takes, in place, the steps that led to one of the readings on another path. */
void readings_repeat(const struct readings *readings, size_t reading, char *path);

/* In place, what a file server makes of a path. */
void readings_resolve(char *path);
