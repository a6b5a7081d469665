/*
 * The one step that frees a node. The agent's pods that are on the node at that time stay idle,
 * however often they restart. A later pod is a new installation.
 */
#pragma once

#include "platform/kube/mirror.h"

/* Takes the plugin out of the chain, and detaches and releases the pods. It needs the daemon. */
int kube_uninstall(struct error *error);

/* Lets the wait containers of the node's pods end, on whatever network they get. */
void kube_uninstall_release_pods(void);

/* Takes that back, for a new installation. */
void kube_uninstall_recall_pods(void);

/* The same, for a caller that holds the agents' lock. It runs a daemon meanwhile if need be. */
int kube_uninstall_alone(const char *egressctl, struct error *error);

/* Records the node's `pods` that are in the agent's namespace, among them the next of a rollout. */
int kube_uninstall_record(const struct kube_mirror *pods, const char *namespace,
                          struct error *error);

/* Whether this agent's pod is among those. If not, the record is deleted. */
bool kube_uninstall_holds(void);
