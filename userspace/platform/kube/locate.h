/* Finds a pod on this node, from what kubelet leaves in the file system. */
#pragma once

#include <sys/types.h>

#include "model/config.h"

/* The cgroup that holds all of the pod's containers. The caller frees `path`. */
int kube_locate_cgroup(const char *uid, char **path, struct error *error);

/* A process of a container in that cgroup, or 0. */
pid_t kube_locate_process(const char *path);

/* Whether one has come as far as the network namespace that the pod's `spec` asks for. */
bool kube_locate_has_network(const char *path, const json_t *spec);

/* Adds what a pod's sandbox always has to `config`, and a name unless it has one. */
void kube_locate_describe(struct sandbox_config *config, const char *namespace, const char *name,
                          const char *uid, const char *cgroup);

/* For `attach --pod NAMESPACE/NAME`: adds the running pod to `config`. -EINVAL is bad usage. */
int kube_locate_target(const char *argument, struct sandbox_config *config, struct error *error);

/* Adds the `hostAliases` of a pod's spec, which may be NULL. */
void kube_locate_hosts(const json_t *aliases, struct hosts *hosts);
