/*
 * Hands the daemon the values of the pods' secrets, and withdraws them. The agent keeps none: it
 * follows the Secrets' metadata, and fetches one when a pod on this node needs it.
 */
#pragma once

#include <sys/types.h>

#include "platform/kube/mirror.h"

struct kube_node;
struct kube_sandboxes;

/* Starts zeroed. */
struct kube_supply {
    struct kube_mirror secrets; /* started by the first pod that has one */
    json_t *deliveries;         /* the last one to each sandbox, by its pod's UID */
    pid_t daemon;               /* the one that got them */
    unsigned ticks_to_retry;    /* 0 if none has failed */
};

/* For a pod that is about to start. A value that is missing is no failure. */
int kube_supply_pod(struct kube_node *node, const json_t *pod, struct error *error);

void kube_supply_round(struct kube_node *node, const struct kube_sandboxes *sandboxes);

/* An object whose keys are the secrets that the pod's sandbox has, as of the last round. */
json_t *kube_supply_names(const struct kube_supply *supply, const char *uid);

/* Once a second. Returns whether a round is due. */
bool kube_supply_tick(struct kube_supply *supply);

void kube_supply_clear(struct kube_supply *supply);
