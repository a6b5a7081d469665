/*
 * Keeps a sandbox's labels current, and with them the lockdown label, which the daemon obeys. A pod
 * that has no sandbox gets one for as long as it is locked down.
 */
#include "api/client.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "model/workload_labels.h"
#include "platform/kube/labels.h"
#include "platform/kube/locate.h"
#include "platform/kube/node.h"

#define STATIC_POD_ANNOTATION "kubernetes.io/config.mirror"

/* After the API server fails, so that each pod does not wait for it in turn. */
#define LIFT_PAUSE_NS (10 * NS_PER_SECOND)

static bool is_locked(const struct kube_sandbox *sandbox)
{
    return json_is_true(json_object_get(sandbox->summary, "locked"));
}

static bool is_held(const struct kube_sandbox *sandbox)
{
    return kube_labels_have(sandbox->summary, WORKLOAD_LABEL_LOCKDOWN) && is_locked(sandbox);
}

/* Returns 1 if the pod is locked down now, and 0 if it does not run or gets its own policy next. */
static int attach(struct kube_node *node, const json_t *namespace, const json_t *pod,
                  struct error *error)
{
    AUTO_FREE char *cgroup = NULL;

    /* The agent would never hear that the label is gone. */
    if (string_equal(kube_meta(pod, "namespace"), node->configmaps.namespace))
        return error_set(error, -EPERM, "egressctl never enforces its own namespace");
    if (kube_annotation(pod, STATIC_POD_ANNOTATION))
        return error_set(error, -EPERM, "a static pod cannot be enforced");
    if (kube_namespace_opts_in(namespace))
        return 0;

    const int found = kube_locate_cgroup(kube_meta(pod, "uid"), &cgroup, error);
    if (found < 0 || !kube_locate_has_network(cgroup, json_object_get(pod, "spec")))
        return json_has_text(json_object_get(pod, "status"), "phase", "Running") ? found : 0;

    const struct kube_attachment attachment = {
        .namespace = namespace,
        .pod = pod,
        .policy = kube_library_build(&node->library, &(struct kube_choice){0}),
        .cgroup = cgroup,
    };
    return kube_pod_attach(node, &attachment, error) ?: 1;
}

bool kube_lockdown_impose(struct kube_node *node, const json_t *namespace, const json_t *pod,
                          struct kube_sandbox *sandbox)
{
    AUTO_FREE char *cause = kube_lockdown_cause(namespace, pod);
    struct error error;

    if (!cause)
        return true;

    const int result = !sandbox ? attach(node, namespace, pod, &error)
                       : is_held(sandbox)
                           ? 1
                           : kube_pod_relabel(sandbox, namespace, pod, &error) ?: 1;
    AUTO_FREE char *message =
        result < 0 ? xasprintf("%s, but the pod is NOT locked down: %s", cause, error.text)
                   : xasprintf("%s, so everything is denied until that is removed", cause);

    if (result)
        kube_notices_raise(&node->notices, result < 0 ? KUBE_NOT_ENFORCED : KUBE_LOCKED_DOWN, pod,
                           message);
    return !api_is_unanswered(result);
}

static bool lacks_label(struct kube_node *node, const char *path)
{
    AUTO_JSON json_t *object = NULL;
    struct error error;

    if (clock_ns(CLOCK_MONOTONIC) < node->lifts_after_ns)
        return false;

    const int result =
        kube_api_call(node->pods.api, &(struct kube_request){.path = path}, &object, &error);

    if (result < 0 && result != -ENOENT) {
        log_message("a lockdown stays until %s can be read: %s", path, error.text);
        node->lifts_after_ns = clock_ns(CLOCK_MONOTONIC) + LIFT_PAUSE_NS;
    }
    return result == 0 && !kube_asks_for_lockdown(object);
}

/* Either watch can lag, so a label that moves between a pod and its namespace can seem gone. */
static bool confirm_removal(struct kube_node *node, const json_t *pod)
{
    AUTO_FREE char *namespace = xasprintf("/api/v1/namespaces/%s", kube_meta(pod, "namespace"));
    AUTO_FREE char *path = xasprintf("%s/pods/%s", namespace, kube_meta(pod, "name"));

    return lacks_label(node, path) && lacks_label(node, namespace);
}

/* A person may have locked it down since its summary was made. */
static int detach_unless_locked(const struct kube_sandbox *sandbox, struct error *error)
{
    return DAEMON_CALL(NULL, error, "DELETE", "sandboxes/%s?unless_locked=true", sandbox->id);
}

void kube_lockdown_follow(struct kube_node *node, const json_t *namespace, const json_t *pod,
                          struct kube_sandbox *sandbox)
{
    const bool was_held = is_held(sandbox);
    struct error error;

    if (was_held && !kube_asks_for_lockdown(namespace) && !kube_asks_for_lockdown(pod) &&
        !confirm_removal(node, pod))
        return;
    if (kube_pod_relabel(sandbox, namespace, pod, &error) < 0 ||
        (kube_labels_have(sandbox->summary, KUBE_LOCKDOWN_ONLY) && !is_locked(sandbox) &&
         detach_unless_locked(sandbox, &error) < 0)) {
        log_message("%s/%s: %s", kube_meta(pod, "namespace"), kube_meta(pod, "name"), error.text);
        return;
    }
    if (was_held && !is_held(sandbox))
        kube_notices_raise(
            &node->notices, is_locked(sandbox) ? KUBE_LOCKED_DOWN : KUBE_UNLOCKED, pod,
            is_locked(sandbox)
                ? "the label " WORKLOAD_LABEL_LOCKDOWN
                  " is gone, but a person has locked the pod down too; 'kubectl egressctl unlock' lifts that"
                : "the label " WORKLOAD_LABEL_LOCKDOWN " is gone, and its lockdown is lifted");
    if (json_text(sandbox->summary, "omitted_labels"))
        kube_notices_raise(
            &node->notices, KUBE_LABELS_OMITTED, pod,
            "the pod and its namespace have too many labels for each event of the trail to carry all; commands still select the pod by any of them");
}
