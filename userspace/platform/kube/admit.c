/* Enforces a pod before it runs: for the CNI plugin, or else while its wait container holds it. */
#include "base/alloc.h"
#include "base/netns.h"
#include "platform/kube/call.h"
#include "platform/kube/gate.h"
#include "platform/kube/labels.h"
#include "platform/kube/locate.h"
#include "platform/kube/lockdown_record.h"

/* The watch may not have shown the pod yet. */
static bool starts_locked_down(struct kube_node *node, const json_t *namespace,
                               const json_t *request)
{
    const char *home = json_text(request, "namespace"), *name = json_text(request, "pod");
    const json_t *pod = kube_mirror_find(&node->pods, home, name);

    if (!string_equal(kube_meta(pod, "uid"), json_text(request, "uid")))
        pod = kube_mirror_fetch(&node->pods, home, name);
    return kube_asks_for_lockdown(namespace) || kube_asks_for_lockdown(pod);
}

/* Leaves `attachment->pod` NULL for a pod that is none of ours. */
static int select_pod(struct kube_node *node, const json_t *request,
                      struct kube_attachment *attachment, struct error *error)
{
    const char *namespace = json_text(request, "namespace"), *name = json_text(request, "pod");
    const char *uid = json_text(request, "uid");

    /* The webhook must be able to start, whatever labels its namespace has. */
    if (string_equal(namespace, node->configmaps.namespace))
        return 0;
    attachment->namespace = kube_mirror_fetch(&node->namespaces, NULL, namespace);
    if (!attachment->namespace)
        return error_set(error, -ENOENT, "cannot tell whether the pod's namespace opts in");
    if (!kube_namespace_opts_in(attachment->namespace) &&
        !starts_locked_down(node, attachment->namespace, request) &&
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

/* Such a pod gets no policy, and loses its sandbox with the lockdown. */
static bool is_only_locked_down(const struct kube_attachment *attachment)
{
    return !kube_namespace_opts_in(attachment->namespace) &&
           !kube_annotation(attachment->pod, KUBE_POLICY) &&
           (kube_asks_for_lockdown(attachment->namespace) ||
            kube_asks_for_lockdown(attachment->pod));
}

static int find_policy(struct kube_node *node, struct kube_attachment *attachment,
                       struct error *error)
{
    struct kube_choice choice = {0};

    if (is_only_locked_down(attachment))
        return kube_library_admit(&node->library, &choice, &attachment->policy, error);
    return kube_pod_choose(attachment->namespace, attachment->pod, &choice, error)
               ?: kube_library_admit(&node->library, &choice, &attachment->policy, error);
}

/*
 * kubelet keeps the cgroup when it gives a pod a new network, and stops the containers first. Only
 * the new pause container may be there already, which is so in a pod with a user namespace.
 */
static int follow_pod(struct kube_sandbox *sandbox, const struct kube_attachment *attachment,
                      struct error *error)
{
    const pid_t member = kube_locate_process(attachment->cgroup);
    AUTO_FREE char *its = xasprintf("/proc/%d/ns/net", member);

    if (member && netns_inode(its) != netns_inode(attachment->netns))
        return error_set(error, -EBUSY, "the pod's earlier containers are still running");

    int result = is_only_locked_down(attachment)
                     ? 0
                     : kube_pod_reload(sandbox, attachment->policy,
                                       kube_namespace_audits(attachment->namespace), error);

    if (result == 0)
        result = kube_pod_relabel(sandbox, attachment->namespace, attachment->pod, error);
    return result < 0 ? result : kube_pod_move(sandbox, attachment, error);
}

static int enforce(struct kube_node *node, struct kube_attachment *attachment, struct error *error)
{
    CLEANUP(kube_sandboxes_clear) struct kube_sandboxes sandboxes = {0};
    int result = kube_gate_check(node, attachment->namespace, attachment->pod, error)
                     ?: find_policy(node, attachment, error) ?: kube_pod_list(&sandboxes, error);

    if (result < 0)
        return result;

    struct kube_sandbox *sandbox = kube_pod_find(&sandboxes, attachment->pod);
    AUTO_FREE char *known_id = NULL;

    /* A copy, since new labels replace the summary that holds it. */
    string_set(&known_id, sandbox ? kube_pod_runtime_id(sandbox) : NULL);
    if (known_id && string_equal(known_id, attachment->runtime_id))
        return 0;
    attachment->runtime_id = attachment->runtime_id ?: known_id;
    result =
        sandbox ? follow_pod(sandbox, attachment, error) : kube_pod_attach(node, attachment, error);
    return result ?: kube_lockdown_restore(node, attachment->pod, sandbox, error) ?: kube_gate_open(node, attachment->pod, attachment->netns, error);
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

/* It was selected once, and the mirror may lag, so only the API server's own answer frees it. */
static int confirm_opt_out(const struct kube_node *node, const json_t *pod, struct error *error)
{
    AUTO_FREE char *path = xasprintf("/api/v1/namespaces/%s", kube_meta(pod, "namespace"));
    AUTO_JSON json_t *namespace = NULL;
    const int result = kube_api_call(node->namespaces.api, &(struct kube_request){.path = path},
                                     &namespace, error);

    return result < 0 ? result : !kube_namespace_opts_in(namespace);
}

/* From the mirrors, so that a pod that stays held costs the API server nothing in each round. */
static int check_known(struct kube_node *node, const json_t *namespace, const json_t *pod,
                       struct error *error)
{
    struct kube_choice choice;

    if (kube_pod_choose(namespace, pod, &choice, error) < 0 ||
        (choice.ceiling && kube_library_check(&node->library, choice.ceiling, error) < 0) ||
        kube_library_check(&node->library, choice.policy, error) < 0)
        return -EINVAL;
    return kube_gate_check_running(node, namespace, pod, error);
}

int kube_admit_waiting(struct kube_node *node, const json_t *namespace, const json_t *pod,
                       struct error *error)
{
    AUTO_FREE char *cgroup = NULL;

    /* Until the wait container has started, the runtime's own privileged process may be there. */
    if (!kube_gate_is_closed(pod) || kube_gate_is_ahead(pod) ||
        kube_locate_cgroup(kube_meta(pod, "uid"), &cgroup, error) < 0)
        return 0;

    AUTO_FREE char *netns = kube_gate_waiting_in(pod, cgroup);
    struct kube_attachment attachment = {
        .namespace = namespace, .pod = pod, .cgroup = cgroup, .netns = netns};

    if (!netns)
        return 0;
    if (kube_namespace_opts_in(namespace) || kube_annotation(pod, KUBE_POLICY))
        return check_known(node, namespace, pod, error) ?: enforce(node, &attachment, error) ?: 1;

    const int result = confirm_opt_out(node, pod, error);
    return result <= 0 ? result : kube_gate_open(node, pod, netns, error) ?: 1;
}
