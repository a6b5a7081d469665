/* Compressing and deleting rotated files, on a thread, so that the daemon's loop never waits. */
#pragma once

#include <stdint.h>

struct retention;

/* For the rotated files of `path`. It does nothing until it is asked to. */
struct retention *retention_open(const char *path);

/* Gives up the file in hand, which the next daemon compresses. */
void retention_close(struct retention *retention);

/* Starts a round, or has another follow the one under way. A limit of 0 is none. */
void retention_apply(struct retention *retention, uint64_t keep_files, uint64_t keep_ns);
