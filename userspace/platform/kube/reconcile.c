/*
 * No pod that has a policy is detached here. A namespace that looks opted out may be a copy that
 * lags, so its pods keep their policies until they end.
 */
#include "base/alloc.h"
#include "platform/kube/call.h"
#include "platform/kube/gate.h"
#include "platform/kube/locate.h"
#include "platform/kube/lockdown_record.h"

#define KEEPS_RULES "the pod keeps the rules that it had"
#define HAS_NO_RULES "the pod is denied everything until that changes"
#define IS_HELD "the pod is held until that changes"

static void tell(struct kube_node *node, enum kube_notice notice, const json_t *pod,
                 const char *cause, const char *effect)
{
    AUTO_FREE char *message = xasprintf("%s; %s", cause, effect);

    kube_notices_raise(&node->notices, notice, pod, message);
}

static bool is_usable(struct kube_node *node, const json_t *pod, const char *name,
                      const char *effect)
{
    struct error error;

    if (!name || kube_library_check(&node->library, name, &error) == 0)
        return true;
    tell(node, KUBE_POLICY_INVALID, pod, error.text, effect);
    return false;
}

/* The policy and the ceiling each stay as they are unless their replacement is sound. */
static struct kube_choice choose(struct kube_node *node, const json_t *namespace, const json_t *pod,
                                 struct kube_choice current, const char *effect)
{
    struct kube_choice wanted;
    struct error error;

    if (kube_pod_choose(namespace, pod, &wanted, &error) < 0) {
        tell(node, KUBE_POLICY_INVALID, pod, error.text, effect);
        wanted.policy = current.policy;
        wanted.ceiling = wanted.ceiling ? wanted.ceiling : current.ceiling;
    }
    if (!is_usable(node, pod, wanted.ceiling, effect)) {
        /* A policy that was picked under a ceiling must never hold without one. */
        wanted.policy = current.ceiling ? wanted.policy : current.policy;
        wanted.ceiling = current.ceiling;
        is_usable(node, pod, wanted.ceiling, effect);
    }
    if (!is_usable(node, pod, wanted.policy, effect)) {
        wanted.policy = current.policy;
        wanted.ceiling = wanted.ceiling ? wanted.ceiling : current.ceiling;
        is_usable(node, pod, wanted.policy, effect);
    }
    return wanted;
}

/* Whatever keeps a new policy from a pod must not keep a new ceiling from it too. */
static void keep_rules(struct kube_node *node, const json_t *pod,
                       const struct kube_sandbox *sandbox, const char *ceiling, const char *cause)
{
    const struct kube_policy *above =
        ceiling ? kube_library_build(&node->library, &(struct kube_choice){.ceiling = ceiling})
                : NULL;
    AUTO_FREE char *present = xasprintf("%s %s", above ? above->digest : "", sandbox->digest);
    AUTO_FREE char *digest = NULL;
    struct error error;

    tell(node, KUBE_POLICY_INVALID, pod, cause, KEEPS_RULES);
    if (!above || json_has_text(node->ceilings, sandbox->id, present))
        return;
    if (kube_pod_replace_ceiling(sandbox, above, &digest, &error) < 0) {
        tell(node, KUBE_POLICY_INVALID, pod, error.text, "the pod keeps the ceiling that it had");
        return;
    }
    json_object_set_new(node->ceilings, sandbox->id, json_sprintf("%s %s", above->digest, digest));
}

static void update(struct kube_node *node, const json_t *namespace, const json_t *pod,
                   const struct kube_sandbox *sandbox, bool is_held)
{
    const struct kube_choice current = kube_library_origin(&sandbox->sources);
    const struct kube_choice choice = choose(node, namespace, pod, current,
                                             is_held          ? IS_HELD
                                             : current.policy ? KEEPS_RULES
                                                              : HAS_NO_RULES);
    const struct kube_policy *policy = kube_library_build(&node->library, &choice);
    const bool audit = kube_namespace_audits(namespace);
    struct error error;

    if (!policy) {
        keep_rules(node, pod, sandbox, choice.ceiling,
                   kube_library_misfit(&node->library, &choice));
        return;
    }
    if (policy->fault)
        tell(node, KUBE_POLICY_INVALID, pod, policy->fault,
             "the pod keeps its other rules, and loses the secrets that the ceiling refuses");

    const char *digest = kube_inspection_review(node, pod, policy);

    if (string_equal(sandbox->digest, digest) && sandbox->audit == audit &&
        string_equal(choice.policy, current.policy) &&
        string_equal(choice.ceiling, current.ceiling))
        return;
    if (kube_pod_reload(sandbox, policy, audit, &error) < 0) {
        keep_rules(node, pod, sandbox, choice.ceiling, error.text);
        return;
    }

    AUTO_FREE char *message =
        xasprintf("the policy is now %s, in %s mode", digest, sandbox_mode_name(audit));
    kube_notices_raise(&node->notices, KUBE_POLICY_RELOADED, pod, message);
}

/* For a pod that started before its namespace opted in, or before the plugin was on the node. */
static void enforce_late(struct kube_node *node, const json_t *namespace, const json_t *pod,
                         bool is_held, bool is_reported)
{
    AUTO_FREE char *cgroup = NULL;
    struct error error;

    if (kube_locate_cgroup(kube_meta(pod, "uid"), &cgroup, &error) < 0 ||
        !kube_locate_has_network(cgroup, json_object_get(pod, "spec")))
        return;

    struct kube_choice choice =
        choose(node, namespace, pod, (struct kube_choice){0}, is_held ? IS_HELD : HAS_NO_RULES);

    if (!kube_library_build(&node->library, &choice))
        choice = (struct kube_choice){0};

    const struct kube_attachment attachment = {
        .namespace = namespace,
        .pod = pod,
        .policy = kube_library_build(&node->library, &choice),
        .cgroup = cgroup,
    };

    if (kube_pod_attach(node, &attachment, &error) < 0 ||
        kube_lockdown_restore(node, pod, NULL, &error) < 0)
        tell(node, KUBE_NOT_ENFORCED, pod, "the pod cannot be enforced", error.text);
    else if (!is_reported)
        tell(node, KUBE_ENFORCED_LATE, pod, "the pod ran unenforced until now",
             choice.policy ? "its policy holds from here on"
                           : "it has no valid policy, so everything is denied");
}

static bool could_leave(struct kube_node *node, const json_t *namespace, const json_t *pod)
{
    struct error error;

    if (!json_has_text(json_object_get(pod, "status"), "phase", "Running") ||
        kube_gate_check_running(node, namespace, pod, &error) == 0)
        return false;
    tell(node, KUBE_NOT_ENFORCED, pod, error.text, "the pod is running all the same");
    return true;
}

/* A pod that is held or could leave is still attached, as far as that goes. */
static void tend(struct kube_node *node, const json_t *namespace, const json_t *pod,
                 const struct kube_sandbox *sandbox)
{
    struct error error;
    const bool is_late =
        !sandbox && kube_namespace_opts_in(namespace) && kube_gate_is_bypassed(pod);
    const int admitted = is_late ? 0 : kube_admit_waiting(node, namespace, pod, &error);

    if (admitted > 0)
        return;
    if (admitted < 0)
        tell(node, admitted == -EINVAL ? KUBE_POLICY_INVALID : KUBE_NOT_ENFORCED, pod, error.text,
             IS_HELD);
    if (!kube_namespace_opts_in(namespace)) {
        if (!sandbox && kube_annotation(pod, KUBE_POLICY))
            tell(node, KUBE_NOT_ENFORCED, pod, "the pod picks a policy",
                 "its namespace has no label " KUBE_CEILING);
        return;
    }

    const bool is_reported = admitted < 0 || could_leave(node, namespace, pod);
    if (sandbox)
        update(node, namespace, pod, sandbox, admitted < 0);
    else if (!kube_gate_is_ahead(pod)) /* its first process may still be in the node's network */
        enforce_late(node, namespace, pod, admitted < 0, is_reported);
}

/* A stopped sandbox keeps its state for as long as its pod could start again. */
static void forget_if_gone(const struct kube_node *node, const struct kube_sandbox *sandbox)
{
    struct error error;
    const char *key;
    json_t *pod;

    json_object_foreach(node->pods.objects, key, pod)
        if (string_equal(kube_meta(pod, "uid"), kube_pod_uid(sandbox)))
            return;
    if (kube_pod_detach(sandbox, &error) < 0)
        log_message("%s", error.text);
}

static const json_t *namespace_of(const struct kube_node *node, const json_t *pod)
{
    return kube_mirror_find(&node->namespaces, NULL, kube_meta(pod, "namespace"));
}

/* Keeps the notes of the sandboxes that still exist. */
static void prune_ceilings(struct kube_node *node, const struct kube_sandboxes *sandboxes)
{
    AUTO_JSON json_t *old = TAKE(node->ceilings, json_object());

    for (size_t i = 0; i < sandboxes->count; i++)
        json_object_set(node->ceilings, sandboxes->items[i].id,
                        json_object_get(old, sandboxes->items[i].id));
}

int kube_reconcile(struct kube_node *node, struct error *error)
{
    CLEANUP(kube_sandboxes_clear) struct kube_sandboxes sandboxes = {0};
    const int result = kube_pod_list(&sandboxes, error);
    const char *key;
    json_t *pod;

    if (result < 0)
        return result;
    prune_ceilings(node, &sandboxes);
    /* Lockdowns come before anything that takes time, and are lifted after the reloads. */
    json_object_foreach(node->pods.objects, key, pod)
        if (!kube_lockdown_impose(node, namespace_of(node, pod), pod,
                                  kube_pod_find_any(&sandboxes, pod)))
            return error_set(error, -ECONNABORTED, "the daemon did not answer a lockdown");
    kube_lockdown_record(node, &sandboxes);
    kube_supply_round(node, &sandboxes);
    json_object_foreach(node->pods.objects, key, pod) {
        const json_t *namespace = namespace_of(node, pod);
        struct kube_sandbox *labelled = kube_pod_find_any(&sandboxes, pod);

        if (namespace && !string_equal(kube_meta(pod, "namespace"), node->configmaps.namespace))
            tend(node, namespace, pod, kube_pod_find(&sandboxes, pod));
        if (namespace && labelled)
            kube_lockdown_follow(node, namespace, pod, labelled);
    }
    for (size_t i = 0; i < sandboxes.count; i++)
        if (sandboxes.items[i].is_stopped)
            forget_if_gone(node, &sandboxes.items[i]);
    kube_library_end_round(&node->library, true);
    kube_reviews_end_round(&node->reviews);
    kube_notices_end_round(&node->notices);
    return 0;
}
