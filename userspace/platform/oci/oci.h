/* What containers have in common, whichever engine starts them. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/json.h"

/* Whether a runtime's program puts a container's sockets in the host's kernel and in a cgroup. */
bool oci_runtime_is_supported(const char *path);

/* The refusals. Each returns a negative errno. */
int oci_refuse_runtime(const char *runtime, struct error *error);
int oci_refuse_privileged(const char *container, struct error *error);

/* Sets "container", "cgroup" and "netns" of a spec, from the container's first process. */
int oci_locate(const char *id, pid_t pid, json_t *spec, struct error *error);

/* A lockdown outlasts the container's sandbox, or a workload could lift it by restarting. */
void oci_note_lockdown(const char *id, bool is_locked);
bool oci_is_locked_down(const char *id);
