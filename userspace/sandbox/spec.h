/*
 * What the user asked of a sandbox. It travels and is stored as a JSON object:
 *
 *   "cgroup"    the absolute path of a v2 cgroup
 *   "netns"     the path of its network namespace; else that of its processes, else the daemon's
 *   "name"      else one is made up
 *   "mode"      "enforce" or "audit"
 *   "resolver"  ADDR[:PORT]; else the host's own
 *   "labels"    an object of strings
 *   "sources"   {"policies": [...], "allows": [...]} with absolute paths, to be read again
 *   "owner"     the pid of `run`: when it ends, the cgroup is emptied and removed
 *   "exposed"   the paths given to --expose-socket
 *
 * Only "cgroup" is required.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "address.h"
#include "util/error.h"
#include "util/json.h"

/* Points into `json`, of which it holds one reference. */
struct sandbox_spec {
    json_t *json;
    const char *name;
    const char *cgroup;
    const char *netns;
    bool audit;
    struct destination resolver; /* port 0: the host's own */
    const json_t *labels;
    pid_t owner;
};

/* Validates and copies `json`. Returns -EINVAL, with a message for the user, if it is bad. */
int sandbox_spec_parse(const json_t *json, struct sandbox_spec *spec, struct error *error);
void sandbox_spec_clear(struct sandbox_spec *spec);
