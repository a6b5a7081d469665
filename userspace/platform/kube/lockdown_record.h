/*
 * The pods that a person has locked down. The daemon's state ends with a reboot, and kubelet then
 * starts the same pods again, so the agent keeps these on disk.
 */
#pragma once

#include "platform/kube/node.h"

#define KUBE_LOCKDOWN_RECORD "/var/lib/egressctl/lockdowns.json"

/* Locks the pod down if its last sandbox was. `sandbox` is NULL for one that was just attached. */
int kube_lockdown_restore(struct kube_node *node, const json_t *pod,
                          const struct kube_sandbox *sandbox, struct error *error);

/* Brings the record in line with the sandboxes, and forgets the pods that are gone. */
void kube_lockdown_record(struct kube_node *node, const struct kube_sandboxes *sandboxes);
