/*
 * Attaches the programs to a cgroup. They are attached directly and not through links, so they
 * stay until they are detached or the cgroup goes, whatever becomes of the daemon or its pins.
 */
#pragma once

#include <sys/types.h>

#include "datapath/kernel.h"

/* Idempotent. It replaces another build's programs with no instant at which neither runs. */
int hooks_attach(const struct kernel *kernel, int cgroup, struct sandbox_ref sandbox);
int hooks_detach(const struct kernel *kernel, int cgroup);

/* Adds the hooks for Unix sockets, if the kernel has them. They go only with the cgroup. */
int hooks_attach_unix(const struct kernel *kernel, int cgroup);
bool hooks_have_unix(int cgroup);

/* Adds the hook that closes resolver_sockets.h, if the kernel has it. */
int hooks_close_resolvers(const struct kernel *kernel, int cgroup);

/* Whether any instance enforces this cgroup or one above it: 1, 0 or a negative errno. */
int hooks_cover(int cgroup);

/* The same for a process. Every sandbox is inside the mounted hierarchy. */
int hooks_cover_process(pid_t pid);
/* The same for this cgroup or one below it. */
int hooks_within(int cgroup);

/* For the cgroup of a sandbox's relay: all of hooks_attach(), and those of
 * kernel_load_relay_programs(). */
int hooks_attach_relay(const struct kernel *kernel, int cgroup, struct sandbox_ref sandbox);
