/* What containers have in common, whichever engine starts them. */
#pragma once

#include <sys/types.h>

#include "model/config.h"

/* Whether a runtime's program puts a container's sockets in the host's kernel and in a cgroup. */
bool oci_runtime_is_supported(const char *path);

/* The refusals. Each returns a negative errno. */
int oci_refuse_runtime(const char *runtime, struct error *error);
int oci_refuse_privileged(const char *container, struct error *error);

/* Gives a config the container's id, and that as its workload. */
void oci_identify(const char *id, struct sandbox_config *config);

/* Gives a config that has no target the container's, from its first process, and its workload. */
int oci_locate(const char *id, pid_t pid, struct sandbox_config *config, struct error *error);
