/*
 * The pod volume: a downwardAPI volume with no items, which the webhook adds to a pod. kubelet
 * makes it a tmpfs that containers can only read, and unlike an emptyDir it does not stop `kubectl
 * drain`. The node's agent writes to it through kubelet's directory.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

#define KUBE_VOLUME_NAME "egressctl"

/* Where a container has it. */
#define KUBE_VOLUME_PATH "/.egressctl"

/* Where the agent has kubelet's directory of pods. */
#define KUBE_PODS_DIRECTORY "/var/lib/kubelet/pods"

/*
 * Returns a descriptor of the volume, or a negative errno: -ENOENT if kubelet has made none for
 * this pod. It follows no link, and accepts only a tmpfs that is mounted right there.
 */
int kube_volume_open(const char *uid, struct error *error);

/* Replaces the file `name` in one step. Every user can read it. */
int kube_volume_write(int volume, const char *name, const void *data, size_t size,
                      struct error *error);

/* Whether `name` is a regular file with exactly this content. */
bool kube_volume_holds(int volume, const char *name, const void *data, size_t size);
