/* Which policy a pod gets, and the daemon's requests for it. */
#include "api/client.h"
#include "base/alloc.h"
#include "base/inet.h"
#include "platform/kube/call.h"
#include "platform/kube/locate.h"
#include "platform/kube/node.h"

/* Labels of a sandbox. The first marks it as an agent's. */
#define UID_LABEL "pod_uid"
#define RUNTIME_ID_LABEL "pod_sandbox"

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

const char *kube_pod_mode(const json_t *namespace)
{
    const char *mode = kube_label(namespace, KUBE_MODE);

    return mode && strcmp(mode, "audit") == 0 ? "audit" : "enforce";
}

json_t *kube_pod_resolver(const struct kube_node *node)
{
    const struct destination *server = &node->dns.servers.list[0];

    return json_string(inet_format_endpoint(&server->address, server->port).text);
}

/* A pod's search domains are the agent's, with its own namespace at the front of the first. */
static json_t *search_line(const struct kube_node *node, const char *namespace)
{
    const char *rest = node->dns.search_count ? strchr(node->dns.search[0], '.') : NULL;
    json_t *line = json_sprintf("search %s%s", namespace, rest ? rest : "");

    for (size_t i = 1; line && i < node->dns.search_count; i++) {
        AUTO_JSON json_t *before = line;

        line = json_sprintf("%s %s", json_string_value(before), node->dns.search[i]);
    }
    return line;
}

/* Takes over `request`. `result` may be NULL. */
static int ask_daemon(json_t *request, json_t **result, struct error *error)
{
    AUTO_JSON json_t *unused = NULL;
    const int status = client_call_running(request, result ? result : &unused, error);

    json_decref(request);
    return status;
}

int kube_pod_list(json_t **sandboxes, struct error *error)
{
    AUTO_JSON json_t *result = NULL;
    const int status = ask_daemon(json_pack("{s:s}", "command", "list"), &result, error);
    json_t *sandbox;
    size_t index;

    if (status < 0)
        return status;
    *sandboxes = json_object();
    json_array_foreach(json_object_get(result, "sandboxes"), index, sandbox) {
        const char *uid = json_text(json_object_get(sandbox, "labels"), UID_LABEL);

        if (uid)
            json_object_set(*sandboxes, uid, sandbox);
    }
    return 0;
}

const char *kube_pod_runtime_id(const json_t *sandbox)
{
    return json_text(json_object_get(sandbox, "labels"), RUNTIME_ID_LABEL);
}

int kube_pod_attach(const struct kube_node *node, const struct kube_attachment *attachment,
                    struct error *error)
{
    const char *namespace = kube_meta(attachment->pod, "namespace");
    const char *uid = kube_meta(attachment->pod, "uid");
    json_t *spec = json_pack(
        "{s:s*, s:s, s:o, s:o*, s:O, s:{s:s, s:s*}}", "netns", attachment->netns, "mode",
        kube_pod_mode(attachment->namespace), "resolver", kube_pod_resolver(node), "search",
        search_line(node, namespace), "sources", json_object_get(attachment->policy, "sources"),
        "labels", UID_LABEL, uid, RUNTIME_ID_LABEL, attachment->runtime_id);

    kube_locate_describe(spec, namespace, kube_meta(attachment->pod, "name"), uid,
                         attachment->cgroup);
    return ask_daemon(json_pack("{s:s, s:o, s:O}", "command", "attach", "spec", spec, "policy",
                                json_object_get(attachment->policy, "packed")),
                      NULL, error);
}

int kube_pod_move(const json_t *sandbox, const struct kube_attachment *attachment,
                  struct error *error)
{
    return ask_daemon(json_pack("{s:s, s:s, s:s, s:{s:s, s:s}}", "command", "move", "name",
                                json_text(sandbox, "id"), "netns", attachment->netns, "labels",
                                UID_LABEL, kube_meta(attachment->pod, "uid"), RUNTIME_ID_LABEL,
                                attachment->runtime_id),
                      NULL, error);
}

int kube_pod_reload(const json_t *sandbox, const json_t *policy, const char *mode,
                    struct error *error)
{
    return ask_daemon(json_pack("{s:s, s:s, s:{s:O, s:s}, s:O}", "command", "reload", "name",
                                json_text(sandbox, "id"), "changes", "sources",
                                json_object_get(policy, "sources"), "mode", mode, "policy",
                                json_object_get(policy, "packed")),
                      NULL, error);
}

int kube_pod_detach(const json_t *sandbox, struct error *error)
{
    return ask_daemon(
        json_pack("{s:s, s:s}", "command", "detach", "name", json_text(sandbox, "id")), NULL,
        error);
}
