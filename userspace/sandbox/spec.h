/*
 * What the user asked of a sandbox. It travels and is stored as a JSON object:
 *
 *   "cgroup"    the absolute path of a v2 cgroup
 *   "netns"     the path of its network namespace; else that of its processes, else the daemon's
 *   "interface"   in place of those two, the host's end of a guest's link
 *   "dns_listen"  with it, an array of ADDR[:PORT], one for each family at most
 *   "name"      else one is made up
 *   "mode"      "enforce" or "audit"
 *   "resolver"  ADDR[:PORT]; else the host's own
 *   "search"    a resolv.conf's search line, for a workload that has no process to read it from yet
 *   "labels"    an object of strings
 *   "sources"   the arrays "policies", "allows", "denies", "asks" and "ceilings", to be read again
 *   "owner"     the pid of `run`: when it ends, the cgroup is emptied and removed. Such a sandbox
 *               answers only this host, unless its policy lists more peers
 *   "kind"      what the user calls a cgroup's target: "docker", "container", "unit" or "pod"
 *   "container", "pod", "namespace"   go into each of its events
 *   "docker_socket"   the engine that knows the container's neighbours and restarts
 *   "docker_started"  its word for when the container last started
 *   "exposed"   the paths given to --expose-socket
 *   "brokered"  true if `run` has a broker of Unix sockets; else "unbrokered" says why it has none
 *
 * Only a target is required.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "address.h"
#include "base/error.h"
#include "base/json.h"
#include "datapath/dns_listeners.h"

/* Points into `json`, of which it holds one reference. */
struct sandbox_spec {
    json_t *json;
    const char *name;
    const char *kind;   /* the spec's own, or else "run", "cgroup" or "interface" */
    const char *target; /* the cgroup or the interface */
    const char *cgroup;
    const char *netns;
    const char *interface;
    struct dns_place dns_listen;
    bool audit;
    struct destination resolver; /* port 0: the host's own */
    const json_t *labels;
    const char *container, *pod, *pod_namespace;
    pid_t owner;
};

/* Validates and copies `json`. Returns -EINVAL, with a message for the user, if it is bad. */
int sandbox_spec_parse(const json_t *json, struct sandbox_spec *spec, struct error *error);
void sandbox_spec_clear(struct sandbox_spec *spec);

/* Only validates. */
int sandbox_spec_check(const json_t *json, struct error *error);
