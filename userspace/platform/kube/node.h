/* What the agent knows of the cluster, and what it does with this node's pods. */
#pragma once

#include "api/messages.h"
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
    json_t *ceilings; /* "CEILING DIGEST" by sandbox id, where only the ceiling could be replaced */
    struct dns_resolv_conf dns; /* the agent's own, in which kubelet has put the cluster's */
    json_t *handlers;           /* of the RuntimeClasses that its pods have, by name */
    uint64_t lifts_after_ns;    /* no label's lockdown is lifted before this */
    json_t *lockdowns;          /* a person's: the sandbox's id, by the pod's UID */
    bool are_lockdowns_unsaved;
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

struct kube_sandbox;

/*
 * lockdown.c: locks the pod down if a label says so, or tells why not. `sandbox` may be NULL.
 * Returns false if the daemon did not answer.
 */
bool kube_lockdown_impose(struct kube_node *node, const json_t *namespace, const json_t *pod,
                          struct kube_sandbox *sandbox);

/* Brings the sandbox's labels up to date, which lifts the lockdown of a label that is gone. */
void kube_lockdown_follow(struct kube_node *node, const json_t *namespace, const json_t *pod,
                          struct kube_sandbox *sandbox);

/* The rest is in pod.c. */

bool kube_namespace_opts_in(const json_t *namespace);

/* The ConfigMaps that the namespace and the pod name. They point into those two. */
int kube_pod_choose(const json_t *namespace, const json_t *pod, struct kube_choice *choice,
                    struct error *error);

bool kube_namespace_audits(const json_t *namespace);

struct kube_sandbox {
    char *id, *digest;
    bool is_stopped, audit;
    struct sandbox_sources sources;
    json_t *summary;
};

struct kube_sandboxes {
    struct kube_sandbox *items; /* those that an agent made */
    size_t count;
    struct kube_sandbox *manual; /* those of `attach --pod` */
    size_t manual_count;
};

/* The stopped ones too. */
int kube_pod_list(struct kube_sandboxes *sandboxes, struct error *error);
void kube_sandboxes_clear(struct kube_sandboxes *sandboxes);

/* The sandbox that enforces the pod now, or NULL. */
struct kube_sandbox *kube_pod_find(const struct kube_sandboxes *sandboxes, const json_t *pod);

/* The same, or else one of `attach --pod`. */
struct kube_sandbox *kube_pod_find_any(const struct kube_sandboxes *sandboxes, const json_t *pod);

const char *kube_pod_uid(const struct kube_sandbox *sandbox);

/* The runtime's id of the pod's own sandbox at the time of the attach, or NULL. */
const char *kube_pod_runtime_id(const struct kube_sandbox *sandbox);

struct kube_attachment {
    const json_t *namespace, *pod;
    const struct kube_policy *policy;
    const char *cgroup;
    const char *netns, *runtime_id; /* NULL for a pod that runs already */
};

/* What the daemon warns of becomes Events on the pod. */
int kube_pod_attach(struct kube_node *node, const struct kube_attachment *attachment,
                    struct error *error);
int kube_pod_move(const struct kube_sandbox *sandbox, const struct kube_attachment *attachment,
                  struct error *error);
int kube_pod_reload(const struct kube_sandbox *sandbox, const struct kube_policy *policy,
                    bool audit, struct error *error);

/* Puts the rules that it has under the ceiling of `policy`. Gives its digest after that. */
int kube_pod_replace_ceiling(const struct kube_sandbox *sandbox, const struct kube_policy *policy,
                             char **digest, struct error *error);

/* Does nothing if its labels are current. Updates its summary. */
int kube_pod_relabel(struct kube_sandbox *sandbox, const json_t *namespace, const json_t *pod,
                     struct error *error);
int kube_pod_detach(const struct kube_sandbox *sandbox, struct error *error);
