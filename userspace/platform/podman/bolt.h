/* Reads one value of a bbolt database, in which Podman kept its containers until version 4.8. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct bolt_bytes {
    const uint8_t *data;
    size_t size;
};

/*
 * `path` has the names of the buckets, then the key, then NULL. `value` points into `file`. Returns
 * 0, -ENOENT, or -EBADMSG for a damaged file.
 */
int bolt_find(struct bolt_bytes file, const char *const *path, struct bolt_bytes *value);
