/*
 * A lookup shows no port, so the daemon's hint for one is a guess. Where the command line shows
 * the port of that name, `run` knows better. So it does when the hosts file has several names for
 * an address.
 */
#pragma once

#include "base/hosts.h"
#include "base/json.h"
#include "cli/run/job.h"

/* Starts zeroed. */
struct mentions {
    struct policy *policy; /* the job's, unpacked at first need */
    struct hosts hosts;    /* the host's, read at first need */
    bool has_hosts;
};

/* Replaces the hint of a denial with that for the connection which the command meant. */
void mentions_refine(struct mentions *mentions, const struct job *job, json_t *event);
void mentions_clear(struct mentions *mentions);
