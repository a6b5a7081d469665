/* What the agent knows of the cluster, and what it does with this node's pods. */
#pragma once

#include "base/resolv_conf.h"
#include "platform/kube/inspection.h"
#include "platform/kube/library.h"
#include "platform/kube/notices.h"
#include "platform/kube/supply.h"

struct kube_node {
    struct kube_mirror namespaces, configmaps, pods;
    struct kube_library library;
    struct kube_notices notices;
    struct kube_supply supply;
    struct kube_reviews reviews;
    struct dns_resolv_conf dns; /* the agent's own, in which kubelet has put the cluster's */
    json_t *handlers;           /* of the RuntimeClasses that its pods have, by name */
};

/* admit.c: the plugin's requests, as kube/call.h describes them. A failure holds the pod. */
int kube_admit_add(struct kube_node *node, const json_t *request, struct error *error);
int kube_admit_check(struct kube_node *node, const json_t *request, struct error *error);

/*
 * For a pod whose wait container the plugin has not let through: does what the plugin would have.
 * Returns 1 if it is let through now, and 0 if it is not waiting. A failure leaves it waiting.
 */
int kube_admit_waiting(struct kube_node *node, const json_t *namespace, const json_t *pod,
                       struct error *error);

/* reconcile.c: brings the running pods in line with the cluster. Fails if the daemon is down. */
int kube_reconcile(struct kube_node *node, struct error *error);

/* The rest is in pod.c. */

bool kube_namespace_opts_in(const json_t *namespace);

/* The ConfigMaps that the namespace and the pod name. They point into those two. */
int kube_pod_choose(const json_t *namespace, const json_t *pod, struct kube_choice *choice,
                    struct error *error);

bool kube_namespace_audits(const json_t *namespace);

/* A sandbox that an agent made. */
struct kube_sandbox {
    char *id, *digest;
    bool is_stopped, audit;
    struct labels labels;
    struct sandbox_sources sources;
};

struct kube_sandboxes {
    struct kube_sandbox *items;
    size_t count;
};

/* The stopped ones too. */
int kube_pod_list(struct kube_sandboxes *sandboxes, struct error *error);
void kube_sandboxes_clear(struct kube_sandboxes *sandboxes);

/* The sandbox that enforces the pod now, or NULL. */
const struct kube_sandbox *kube_pod_find(const struct kube_sandboxes *sandboxes, const json_t *pod);

const char *kube_pod_uid(const struct kube_sandbox *sandbox);

/* The runtime's id of the pod's own sandbox at the time of the attach, or NULL. */
const char *kube_pod_runtime_id(const struct kube_sandbox *sandbox);

struct kube_attachment {
    const json_t *namespace, *pod;
    const struct kube_policy *policy;
    const char *cgroup;
    const char *netns, *runtime_id; /* NULL for a pod that runs already */
};

int kube_pod_attach(const struct kube_node *node, const struct kube_attachment *attachment,
                    struct error *error);
int kube_pod_move(const struct kube_sandbox *sandbox, const struct kube_attachment *attachment,
                  struct error *error);
int kube_pod_reload(const struct kube_sandbox *sandbox, const struct kube_policy *policy,
                    bool audit, struct error *error);
int kube_pod_detach(const struct kube_sandbox *sandbox, struct error *error);
