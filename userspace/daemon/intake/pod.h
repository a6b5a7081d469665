/* Tells a pod's containers apart, which share one sandbox. */
#pragma once

#include <stdint.h>

/*
 * The short id of the container whose cgroup, a child of the pod's, has `id` as the low half of its
 * own. NULL if there is none. The caller frees it.
 */
char *pod_container(int pod_cgroup, uint32_t id);
