/* What the host must have. Each failure's message names what is missing and the fix. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* The capabilities that loading and attaching need. */
int host_check_privilege(struct error *error);

/* Whether the kernel offers each kind of BPF program, map and helper that the programs use. */
int host_check_bpf(struct error *error);

/* The mount point of the cgroup v2 hierarchy. The caller frees it. */
int host_cgroup_mount(char **path, struct error *error);

/* The directory of the calling process's own v2 cgroup. The caller frees it. */
int host_own_cgroup(char **path, struct error *error);

/* The same for any process. -EXDEV when its cgroup lies outside the mounted hierarchy. */
int host_process_cgroup(pid_t pid, char **path, struct error *error);

/* Makes `path` a directory on a bpffs, and mounts one where there is none. */
int host_prepare_pins(const char *path, struct error *error);
