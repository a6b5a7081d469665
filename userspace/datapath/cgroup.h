/* Cgroups, each held by a descriptor of its directory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/* Both return a descriptor or a negative errno. */
int cgroup_open(const char *path, struct error *error);
int cgroup_open_id(uint64_t id);

uint64_t cgroup_id(int cgroup);
bool cgroup_exists(int cgroup);

/* Where it is now, or NULL. The caller frees it. */
char *cgroup_path(int cgroup);

/* Visits the cgroup and all below it, until `visit` returns other than 0. Returns that. */
int cgroup_walk(int cgroup, int (*visit)(int cgroup, void *context), void *context);

/* Some process in or below it, or 0 when there is none. Here and below, CRI-O's conmon is none. */
pid_t cgroup_any_process(int cgroup);

/*
 * A process that is in a pod's network namespace, or 0. That is the oldest with another namespace
 * than the caller's, if any has: a runtime enters the cgroup first, and a workload may nest one.
 */
pid_t cgroup_pod_process(int cgroup);

/* The union of its processes' permitted capabilities. False when it has no process. */
bool cgroup_capabilities(int cgroup, uint64_t *held);

/* When its oldest process began, on the boot-time clock, if any of them is root. Otherwise 0. */
uint64_t cgroup_root_since(int cgroup);

/* Kills its processes and removes it, with all below it. -EBUSY while one is slow to die. */
int cgroup_destroy(int cgroup);
