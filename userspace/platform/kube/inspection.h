/* The node's side of a pod whose requests are inspected. kube/secrets.h has the webhook's marks. */
#pragma once

#include "platform/kube/library.h"

/* A ConfigMap beside the policies. Its key has further authorities to trust for servers. */
#define KUBE_UPSTREAM "egressctl-upstream-ca"
#define KUBE_UPSTREAM_KEY "ca.crt"

struct kube_node;

/* Starts zeroed. Pods that have the same policy and the same marks share a review. */
struct kube_reviews {
    json_t *last, *current; /* of those rounds */
};

/* Adds the pod's placeholders, and the upstream authorities, to the config of its new sandbox. */
void kube_inspection_describe(const struct kube_node *node, const json_t *pod,
                              struct sandbox_config *config);

/* Gives an enforced pod its authority and egressctl-trust, in the pod volume. */
int kube_inspection_start(const struct kube_node *node, const json_t *pod, int volume,
                          struct error *error);

/* Gives a pod that has no sandbox what its egressctl-trust containers need to end, if it has any.
 */
int kube_inspection_waive(int volume, struct error *error);

/* The rest is in review.c. */

/*
 * Raises an Event if the pod lacks what the policy needs. Returns the digest that its sandbox has
 * under that policy, less the optional secrets that it goes without. That lasts for this round.
 */
const char *kube_inspection_review(struct kube_node *node, const json_t *pod,
                                   const struct kube_policy *policy);

void kube_reviews_end_round(struct kube_reviews *reviews);
void kube_reviews_clear(struct kube_reviews *reviews);
