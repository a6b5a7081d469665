/*
 * What each policy file said when it was last known to be the operator's. Only files that someone
 * but root can change have a baseline. They are kept in the instance's `policy-files/`: an index,
 * each text under its digest, and the files of review/writers.h.
 *
 * Every `run` opens them as it starts and as it ends. So a change is always seen together with the
 * sandboxes that ran meanwhile, and becomes the new baseline only if none of them could make it.
 */
#pragma once

#include <sha2.h>
#include <stdbool.h>

#include "base/error.h"
#include "base/json.h"

/* Starts as BASELINES_EMPTY. */
struct baselines {
    int directory; /* locked */
    struct baseline {
        char *path;
        char *stamp;    /* changes whenever the file does */
        json_t *routes; /* by which it is known after a directory above it was renamed */
        char digest[SHA256_DIGEST_STRING_LENGTH];
        bool is_suspect; /* it has changed while a sandbox could write it */
    } * all;             /* the least recently used first */
    size_t count;
    bool has_changed;
};

#define BASELINES_EMPTY ((struct baselines){.directory = -1})

/* Takes the lock, and brings every baseline up to date. */
int baselines_open(struct baselines *baselines, struct error *error);
void baselines_close(struct baselines *baselines);

/* The text that `path` is known by, or NULL if it has none. Empty if that was lost. */
char *baselines_text(const struct baselines *baselines, const char *path);

/* Makes `text` the baseline of `path`. */
int baselines_accept(struct baselines *baselines, const char *path, const char *text,
                     struct error *error);

int baselines_save(struct baselines *baselines, struct error *error);
