/* Which policy a pod gets, and the daemon's requests for it. */
#include "api/client.h"
#include "base/alloc.h"
#include "model/workload_labels.h"
#include "platform/kube/call.h"
#include "platform/kube/labels.h"
#include "platform/kube/locate.h"
#include "platform/kube/node.h"

bool kube_namespace_opts_in(const json_t *namespace)
{
    return kube_label(namespace, KUBE_POLICY) || kube_label(namespace, KUBE_CEILING);
}

int kube_pod_choose(const json_t *namespace, const json_t *pod, struct kube_choice *choice,
                    struct error *error)
{
    const char *picked = kube_annotation(pod, KUBE_POLICY);

    choice->ceiling = kube_label(namespace, KUBE_CEILING);
    choice->policy = picked ? picked : kube_label(namespace, KUBE_POLICY);
    if (picked && !choice->ceiling)
        return error_set(
            error, -EPERM,
            "a pod can pick a policy only under a ceiling, and the namespace %s has no label " KUBE_CEILING,
            kube_meta(namespace, "name"));
    if (!choice->policy)
        return error_set(error, -ENOENT,
                         "the pod has no annotation " KUBE_POLICY
                         ", and the namespace %s no such label",
                         kube_meta(namespace, "name"));
    return 0;
}

bool kube_namespace_audits(const json_t *namespace)
{
    return string_equal(kube_label(namespace, KUBE_MODE), "audit");
}

/* A pod's search domains are the agent's, with its own namespace at the front of the first. */
static char *search_line(const struct kube_node *node, const char *namespace)
{
    const char *rest = node->dns.search_count ? strchr(node->dns.search[0], '.') : NULL;
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    fprintf(out, "search %s%s", namespace, rest ?: "");
    for (size_t i = 1; i < node->dns.search_count; i++)
        fprintf(out, " %s", node->dns.search[i]);
    return text_stream_close(&stream);
}

static const struct field summary_fields[] = {
    FIELD("id", field_text, struct kube_sandbox, id, .is_required = true),
    FIELD("policy", field_text, struct kube_sandbox, digest),
    FIELD("stopped", field_flag, struct kube_sandbox, is_stopped),
    FIELD("mode", field_mode, struct kube_sandbox, audit),
    FIELD("sources", field_struct, struct kube_sandbox, sources, .fields = sandbox_sources_fields),
    {0},
};

int kube_pod_list(struct kube_sandboxes *sandboxes, struct error *error)
{
    AUTO_JSON json_t *summaries = NULL;
    int result = DAEMON_CALL(&summaries, error, "GET", "sandboxes?stopped=true");
    json_t *summary;
    size_t index;

    json_array_foreach(summaries, index, summary) {
        struct kube_sandbox sandbox = {.summary = summary};

        if (result < 0 || !json_has_text(summary, "kind", sandbox_kind_name(KIND_POD)))
            continue;
        json_incref(summary);
        result = fields_read(summary_fields, summary, &sandbox, error);
        if (kube_pod_uid(&sandbox))
            APPEND(sandboxes->items, sandboxes->count, sandbox);
        else
            APPEND(sandboxes->manual, sandboxes->manual_count, sandbox);
    }
    return result;
}

static void free_sandboxes(struct kube_sandbox *items, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        fields_clear(summary_fields, &items[i]);
        json_decref(items[i].summary);
    }
    free(items);
}

void kube_sandboxes_clear(struct kube_sandboxes *sandboxes)
{
    free_sandboxes(sandboxes->items, sandboxes->count);
    free_sandboxes(sandboxes->manual, sandboxes->manual_count);
}

struct kube_sandbox *kube_pod_find(const struct kube_sandboxes *sandboxes, const json_t *pod)
{
    for (size_t i = 0; i < sandboxes->count; i++)
        if (!sandboxes->items[i].is_stopped &&
            string_equal(kube_pod_uid(&sandboxes->items[i]), kube_meta(pod, "uid")))
            return &sandboxes->items[i];
    return NULL;
}

struct kube_sandbox *kube_pod_find_any(const struct kube_sandboxes *sandboxes, const json_t *pod)
{
    AUTO_FREE char *workload = xasprintf("pod:%s", kube_meta(pod, "uid"));

    for (size_t i = 0; i < sandboxes->manual_count; i++)
        if (!sandboxes->manual[i].is_stopped &&
            json_has_text(sandboxes->manual[i].summary, "workload", workload))
            return &sandboxes->manual[i];
    return kube_pod_find(sandboxes, pod);
}

const char *kube_pod_uid(const struct kube_sandbox *sandbox)
{
    return json_text(json_object_get(sandbox->summary, "labels"), KUBE_UID_LABEL);
}

const char *kube_pod_runtime_id(const struct kube_sandbox *sandbox)
{
    return json_text(json_object_get(sandbox->summary, "labels"), KUBE_RUNTIME_ID_LABEL);
}

static struct labels labels_of(const struct kube_attachment *attachment)
{
    struct labels labels = {0};

    labels_set(&labels, KUBE_UID_LABEL, kube_meta(attachment->pod, "uid"));
    if (attachment->runtime_id)
        labels_set(&labels, KUBE_RUNTIME_ID_LABEL, attachment->runtime_id);
    return labels;
}

int kube_pod_attach(struct kube_node *node, const struct kube_attachment *attachment,
                    struct error *error)
{
    const char *namespace = kube_meta(attachment->pod, "namespace");
    AUTO_FREE char *cause = kube_lockdown_cause(attachment->namespace, attachment->pod);
    const struct api_relabel identity = kube_labels_make(
        attachment->namespace, attachment->pod, !kube_namespace_opts_in(attachment->namespace));
    CLEANUP(sandbox_config_clear)
    struct sandbox_config config = {
        .audit = kube_namespace_audits(attachment->namespace),
        .resolver = node->dns.servers.list[0],
        .search = search_line(node, namespace),
        .labels = labels_of(attachment),
        .workload_labels = identity.workload_labels,
        .omitted_labels = identity.omitted_labels,
        .pod_containers = identity.pod_containers,
        .sources = attachment->policy->sources,
    };

    fields_own(sandbox_sources_fields, &config.sources);
    kube_locate_hosts(json_object_get(json_object_get(attachment->pod, "spec"), "hostAliases"),
                      &config.hosts);
    kube_inspection_describe(node, attachment->pod, &config);
    string_set(&config.netns, attachment->netns);
    kube_locate_describe(&config, namespace, kube_meta(attachment->pod, "name"),
                         kube_meta(attachment->pod, "uid"), attachment->cgroup);

    const struct api_attach request = {.config = config,
                                       .policy = {.packed = attachment->policy->packed}};
    AUTO_JSON json_t *reply = NULL;
    const int result = DAEMON_CALL(&reply, error, "POST", "sandboxes", NULL, api_attach_fields,
                                   &request, .reason = cause);
    const json_t *warning;
    size_t index;

    json_array_foreach(json_object_get(reply, "warnings"), index, warning)
        kube_notices_raise(&node->notices, KUBE_ATTACH_WARNING, attachment->pod,
                           json_string_value(warning));
    return result;
}

int kube_pod_relabel(struct kube_sandbox *sandbox, const json_t *namespace, const json_t *pod,
                     struct error *error)
{
    const bool is_lockdown_only = kube_labels_have(sandbox->summary, KUBE_LOCKDOWN_ONLY) &&
                                  !kube_namespace_opts_in(namespace);
    CLEANUP(kube_labels_clear)
    struct api_relabel labels = kube_labels_make(namespace, pod, is_lockdown_only);
    AUTO_FREE char *cause = kube_lockdown_cause(namespace, pod);
    json_t *summary = NULL;

    if (kube_labels_are_set(&labels, sandbox->summary) &&
        (!cause || json_is_true(json_object_get(sandbox->summary, "locked"))))
        return 0;

    const int result = DAEMON_CALL(
        &summary, error, "POST", "sandboxes/%s/relabel", sandbox->id, api_relabel_fields, &labels,
        .reason = cause ?: "the label " WORKLOAD_LABEL_LOCKDOWN " is gone");
    json_decref(result < 0 ? summary : TAKE(sandbox->summary, summary));
    return result;
}

int kube_pod_move(const struct kube_sandbox *sandbox, const struct kube_attachment *attachment,
                  struct error *error)
{
    CLEANUP(labels_clear) struct labels labels = labels_of(attachment);
    const struct api_move request = {(char *)attachment->netns, labels};

    return DAEMON_CALL(NULL, error, "POST", "sandboxes/%s/move", sandbox->id, api_move_fields,
                       &request);
}

int kube_pod_reload(const struct kube_sandbox *sandbox, const struct kube_policy *policy,
                    bool audit, struct error *error)
{
    const struct api_reload request = {
        .policy.packed = policy->packed,
        .replaces_ceiling = true,
        .sources = policy->sources,
        .mode = (char *)sandbox_mode_name(audit),
    };

    return DAEMON_CALL(NULL, error, "POST", "sandboxes/%s/reload", sandbox->id, api_reload_fields,
                       &request);
}

int kube_pod_replace_ceiling(const struct kube_sandbox *sandbox, const struct kube_policy *policy,
                             char **digest, struct error *error)
{
    const struct api_reload request = {
        .policy.packed = policy->packed,
        .replaces_ceiling = true,
        .keeps_rules = true,
        .sources = {.policies = sandbox->sources.policies, .ceilings = policy->sources.ceilings},
    };
    AUTO_JSON json_t *reply = NULL;
    const int result = DAEMON_CALL(&reply, error, "POST", "sandboxes/%s/reload", sandbox->id,
                                   api_reload_fields, &request);

    string_set(digest, json_text(reply, "policy"));
    return result;
}

int kube_pod_detach(const struct kube_sandbox *sandbox, struct error *error)
{
    const int result = DAEMON_CALL(NULL, error, "DELETE", "sandboxes/%s", sandbox->id);

    return result == -ENOENT ? 0 : result;
}
