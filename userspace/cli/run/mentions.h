/*
 * A lookup shows no port, so the daemon's hint for one is a guess. Where the command line shows
 * the port of that name, `run` knows better.
 */
#pragma once

#include "base/json.h"
#include "cli/run/job.h"

/* Starts zeroed. */
struct mentions {
    struct policy *policy; /* the job's, unpacked at first need */
};

/* Replaces the hint of a denied lookup with that for the connection which the command meant. */
void mentions_refine(struct mentions *mentions, const struct job *job, json_t *event);
void mentions_clear(struct mentions *mentions);
