/*
 * Where a secret's value comes from: "file:PATH" or "command:COMMAND". A source keeps its value
 * current. No message of this module has a value, a command's arguments or what a command printed.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/secret_read.h"

/* The longest that the answer to secret_source_refresh() takes. */
#define SECRET_REFRESH_GAP_NS (3 * NS_PER_SECOND)
#define SECRET_REFRESH_MAX_NS (SECRET_REFRESH_GAP_NS + SECRET_COMMAND_LIMIT_NS)

struct secret_reading {
    char *value;       /* NULL while the source fails */
    char *fault;       /* then: why, for people */
    uint64_t answered; /* the highest ticket of secret_source_refresh() that this answers */
};

/* One thread at a time may use it. */
struct secret_source;

/*
 * Waits for the first value. `caller` must outlast the source. A failure is as secret_take()'s, or
 * -ECANCELED once `cancel`, which may be -1, is readable.
 */
int secret_source_open(const char *name, const char *spec, const struct secret_caller *caller,
                       int cancel, struct secret_source **out, struct error *error);

/* The same with no wait, and so with neither a value nor a fault until an update says so. */
int secret_source_start(const char *name, const char *spec, const struct secret_caller *caller,
                        struct secret_source **out, struct error *error);

/* Kills a command that is running, and wipes the value. */
void secret_source_close(struct secret_source *source);
DEFINE_CLEANUP(struct secret_source *, secret_source_close)

/* Readable when secret_source_update() has work. */
int secret_source_fd(const struct secret_source *source);

/* Waits for nothing but a file system. Returns whether the reading has changed. */
bool secret_source_update(struct secret_source *source);

/* It lasts until the next update. */
const struct secret_reading *secret_source_reading(const struct secret_source *source);

/*
 * A server has refused the value, so it is read again, unless the ticket is no higher than an
 * earlier one. A workload can provoke that, so after a few runs a command waits for its turn.
 */
void secret_source_refresh(struct secret_source *source, uint64_t ticket);
