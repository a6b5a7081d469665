/* The agent's side of the wait container, and of the pods that it refuses. */
#pragma once

#include "platform/kube/node.h"

/* Fails if the pod could leave its sandbox, or its runtime cannot be enforced. May block. */
int kube_gate_check(struct kube_node *node, const json_t *namespace, const json_t *pod,
                    struct error *error);

/* The same for a pod that runs, which is given the benefit of a RuntimeClass that is unknown. */
int kube_gate_check_running(struct kube_node *node, const json_t *namespace, const json_t *pod,
                            struct error *error);

/* Lets the wait container in the network namespace at `netns` end, if the pod has one. */
int kube_gate_open(struct kube_node *node, const json_t *pod, const char *netns,
                   struct error *error);

/* Whether the pod has a wait container, and kubelet has reported none running that follows it. */
bool kube_gate_is_closed(const json_t *pod);

/* Whether an ephemeral container runs, which kubelet starts without waiting for any other. */
bool kube_gate_is_bypassed(const json_t *pod);

/* Whether the gate is closed, and kubelet has reported no start of any container. */
bool kube_gate_is_ahead(const json_t *pod);

/*
 * The path of the network namespace in which the pod waits, which the caller frees. NULL if it has
 * been let through there, or has no one namespace at this moment.
 */
char *kube_gate_waiting_in(const json_t *pod, const char *cgroup);
