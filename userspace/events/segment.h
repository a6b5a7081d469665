/* Reading one file of the audit trail: the current one or a rotated one, plain or compressed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/cleanup.h"

struct segment;

/* A descriptor for segment_open(), or a negative errno. */
int segment_open_file(const char *path);

/* Takes `fd`, or returns it if it is a negative errno. -ENODATA for a file that holds no event,
 * -EPROTO for one with a newer schema. */
int segment_open(int fd, struct segment **segment);
void segment_close(struct segment *segment);
DEFINE_CLEANUP(struct segment *, segment_close)

/* The number of its first event, by which files are told apart and put in order. */
uint64_t segment_first(const struct segment *segment);

/* The next whole event with no newline, valid until the next call; NULL when there is none yet. */
const char *segment_next(struct segment *segment, uint64_t *seq);

/* Moves past the last event, and returns its number. */
uint64_t segment_skip_all(struct segment *segment);

/* Whether `fd` is of this file. */
bool segment_is_file(const struct segment *segment, int fd);

/* Whether the file has been emptied since it was opened, as logrotate's copytruncate does. */
bool segment_was_emptied(const struct segment *segment);

/* The offset just past the last newline before `end`, 0 if there is none, or a negative errno. */
off_t segment_line_start(int fd, off_t end);
