/* What the events file lacks so far, in memory that outlives a killed daemon. */
#pragma once

#include <stdint.h>

struct unwritten_count {
    uint64_t seq;   /* of the last line written when nothing was waiting */
    uint64_t count; /* the attempts and changes that have been taken in since */
};

/* Never fails: with no room for the file at `path`, the unwritten count lasts as long as the
 * process. */
struct unwritten_count *unwritten_count_open(const char *path);
void unwritten_count_close(struct unwritten_count *unwritten);

/* All that was taken in is in the file, which ends with `seq`. */
void unwritten_count_settle(struct unwritten_count *unwritten, uint64_t seq);

/* Takes off what a dead daemon did write to the file at `events`, and returns what is missing. */
uint64_t unwritten_count_recover(struct unwritten_count *unwritten, const char *events);
