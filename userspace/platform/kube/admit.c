/* Enforces a pod for the CNI plugin, before it has a process. */
#include "base/alloc.h"
#include "base/netns.h"
#include "platform/kube/call.h"
#include "platform/kube/locate.h"
#include "platform/kube/node.h"

/* Leaves `attachment->pod` NULL for a pod that is none of ours. */
static int select_pod(struct kube_node *node, const json_t *request,
                      struct kube_attachment *attachment, struct error *error)
{
    const char *namespace = json_text(request, "namespace"), *name = json_text(request, "pod");
    const char *uid = json_text(request, "uid");

    attachment->namespace = kube_mirror_fetch(&node->namespaces, NULL, namespace);
    if (!attachment->namespace)
        return error_set(error, -ENOENT, "cannot tell whether the pod's namespace opts in");
    if (!kube_namespace_opts_in(attachment->namespace) &&
        !json_is_true(json_object_get(request, "picks")) &&
        !kube_annotation(kube_mirror_find(&node->pods, namespace, name), KUBE_POLICY))
        return 0;

    attachment->pod = kube_mirror_fetch(&node->pods, namespace, name);
    if (!uid || !json_has_text(json_object_get(attachment->pod, "metadata"), "uid", uid))
        return error_set(
            error, -ENOENT,
            "the API server shows no pod with this name and UID; a static pod cannot be enforced");
    return 0;
}

static int find_policy(struct kube_node *node, struct kube_attachment *attachment,
                       struct error *error)
{
    struct kube_choice choice;

    return kube_pod_choose(attachment->namespace, attachment->pod, &choice, error)
               ?: kube_library_admit(&node->library, &choice, &attachment->policy, error);
}

/*
 * kubelet keeps the cgroup when it gives a pod a new network, and stops the containers first. Only
 * the new pause container may be there already, which is so in a pod with a user namespace.
 */
static int follow_pod(const struct kube_sandbox *sandbox, const struct kube_attachment *attachment,
                      struct error *error)
{
    const pid_t member = kube_locate_process(attachment->cgroup);
    AUTO_FREE char *its = xasprintf("/proc/%d/ns/net", member);

    if (member && netns_inode(its) != netns_inode(attachment->netns))
        return error_set(error, -EBUSY, "the pod's earlier containers are still running");

    const int result = kube_pod_reload(sandbox, attachment->policy,
                                       kube_namespace_audits(attachment->namespace), error);
    return result < 0 ? result : kube_pod_move(sandbox, attachment, error);
}

static int enforce(struct kube_node *node, struct kube_attachment *attachment, struct error *error)
{
    CLEANUP(kube_sandboxes_clear) struct kube_sandboxes sandboxes = {0};
    int result = find_policy(node, attachment, error);

    if (result == 0)
        result = kube_pod_list(&sandboxes, error);
    if (result < 0)
        return result;

    const struct kube_sandbox *sandbox = kube_pod_find(&sandboxes, attachment->pod);

    if (sandbox && string_equal(kube_pod_runtime_id(sandbox), attachment->runtime_id))
        return 0;
    return sandbox ? follow_pod(sandbox, attachment, error)
                   : kube_pod_attach(node, attachment, error);
}

int kube_admit_add(struct kube_node *node, const json_t *request, struct error *error)
{
    struct kube_attachment attachment = {.netns = json_text(request, "netns"),
                                         .runtime_id = json_text(request, "id")};
    AUTO_FREE char *cgroup = NULL;

    if (!attachment.netns || !attachment.runtime_id)
        return error_set(error, -EPROTO, "the request names no network namespace");

    int result = select_pod(node, request, &attachment, error);
    if (result < 0 || !attachment.pod)
        return result;
    result = kube_locate_cgroup(kube_meta(attachment.pod, "uid"), &cgroup, error);
    if (result < 0)
        return result;
    attachment.cgroup = cgroup;
    result = enforce(node, &attachment, error);
    kube_library_end_round(&node->library, false);
    return result;
}

int kube_admit_check(struct kube_node *node, const json_t *request, struct error *error)
{
    struct kube_attachment attachment = {0};
    CLEANUP(kube_sandboxes_clear) struct kube_sandboxes sandboxes = {0};
    int result = select_pod(node, request, &attachment, error);

    if (result < 0 || !attachment.pod)
        return result;
    result = kube_pod_list(&sandboxes, error);
    if (result == 0 && !kube_pod_find(&sandboxes, attachment.pod))
        return error_set(error, -ENOENT, "the pod is not enforced");
    return result;
}
