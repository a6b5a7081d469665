#include "cli/kubectl/discovery.h"

#include "base/alloc.h"
#include "cli/kubectl/proxy.h"
#include "platform/kube/call.h"

#define AGENTS "labelSelector=app.kubernetes.io/name%3Degressctl"
#define UNFINISHED "fieldSelector=status.phase!%3DSucceeded,status.phase!%3DFailed"

struct survey {
    struct node *nodes;
    struct pods unplaced;
    json_t *namespaces; /* the labels of each that has been read */
    json_t *listed;     /* the set of those that have no more pods to take */
};

static void survey_clear(struct survey *survey)
{
    nodes_free(&survey->nodes);
    pods_clear(&survey->unplaced);
    json_decref(survey->namespaces);
    json_decref(survey->listed);
}

static const char *text_in(const json_t *object, const char *part, const char *key)
{
    return json_text(json_object_get(object, part), key) ?: "";
}

static bool has_item(const json_t *list, const char *key, const char *value, const json_t **found)
{
    size_t index;

    json_array_foreach(list, index, *found)
        if (json_has_text(*found, key, value))
            return true;
    return false;
}

/* One that is not ready can still lock down. In a rollout a node has two, and the old one serves.
 */
static void take_agent(void *context, json_t *pod)
{
    const json_t *metadata = json_object_get(pod, "metadata"),
                 *status = json_object_get(pod, "status");
    const char *place = text_in(pod, "spec", "nodeName");
    const json_t *found;

    if (!*place ||
        !has_item(json_object_get(metadata, "ownerReferences"), "kind", "DaemonSet", &found))
        return;

    const bool is_ready =
        has_item(json_object_get(status, "conditions"), "type", "Ready", &found) &&
        json_has_text(found, "status", "True");
    const int rank = 1 + 4 * json_has_text(status, "phase", "Running") +
                     2 * !json_text(metadata, "deletionTimestamp") + is_ready;
    struct node *node = node_get(&((struct survey *)context)->nodes, place);

    if (rank > node->agent_rank) {
        node->agent_rank = rank;
        string_set(&node->agent, text_in(pod, "metadata", "name"));
    }
}

static void take_pod(void *context, json_t *pod)
{
    struct survey *survey = context;
    const char *place = text_in(pod, "spec", "nodeName");

    if (json_object_get(survey->listed, text_in(pod, "metadata", "namespace")))
        return;

    struct node *node = *place ? node_get(&survey->nodes, place) : NULL;
    struct pods *pods = node ? &node->pods : &survey->unplaced;

    APPEND(pods->items, pods->count,
           (struct pod){xasprintf("%s/%s", text_in(pod, "metadata", "namespace"),
                                  text_in(pod, "metadata", "name")),
                        xstrdup(text_in(pod, "metadata", "uid"))});
    if (node)
        node->is_needed = true;
}

static void take_node(void *nodes, json_t *node)
{
    node_get(nodes, text_in(node, "metadata", "name"));
}

static void take_namespace_of(void *namespaces, json_t *pod)
{
    json_object_set_new(namespaces, text_in(pod, "metadata", "namespace"), json_true());
}

int discovery_add_nodes(struct node **nodes, struct error *error)
{
    return proxy_list("/api/v1/nodes?labelSelector=kubernetes.io/os%3Dlinux", true, take_node,
                      nodes, error);
}

static void take_namespace(void *namespaces, json_t *namespace)
{
    json_t *labels = json_object_get(json_object_get(namespace, "metadata"), "labels");

    json_object_set_new(namespaces, text_in(namespace, "metadata", "name"),
                        json_incref(labels) ?: json_object());
}

static int read_namespace(struct survey *survey, const char *name, struct error *error)
{
    AUTO_FREE char *path = xasprintf("/api/v1/namespaces/%s", name);
    AUTO_JSON json_t *namespace = NULL;
    const int result =
        json_object_get(survey->namespaces, name) ? 0 : proxy_call(path, NULL, &namespace, error);

    if (namespace)
        take_namespace(survey->namespaces, namespace);
    return result == -ENOENT ? 0 : result;
}

/* Of one namespace, or with NULL of all. As on a node, a namespace's label wins over a pod's. */
static int list_pods(const struct node_request *request, const char *namespace,
                     struct survey *survey, struct error *error)
{
    const json_t *inherited = json_object_get(survey->namespaces, namespace ?: "");
    AUTO_FREE char *path =
        xasprintf("/api/v1%s%s/pods?%s%s%s", namespace ? "/namespaces/" : "", namespace ?: "",
                  UNFINISHED, request->pod ? ",metadata.name%3D" : "", request->pod ?: "");
    const char *separator = "&labelSelector=";

    for (size_t i = 0; i < request->labels.count; i++) {
        const struct label *label = &request->labels.items[i];
        AUTO_FREE char *key = proxy_escape(label->key), *value = proxy_escape(label->value);

        if (json_has_text(inherited, label->key, label->value))
            continue;
        if (json_text(inherited, label->key))
            return 0;
        free(TAKE(path, xasprintf("%s%s%s%%3D%s", path, separator, key, value)));
        separator = ",";
    }
    return proxy_list(path, false, take_pod, survey, error);
}

static bool has_any_key(const json_t *labels, const struct labels *wanted)
{
    for (size_t i = 0; i < wanted->count; i++)
        if (json_text(labels, wanted->items[i].key))
            return true;
    return false;
}

/* One list serves all the namespaces that have no say in the labels. */
static int list_labelled(const struct node_request *request, struct survey *survey,
                         struct error *error)
{
    int result = proxy_list("/api/v1/namespaces?", true, take_namespace, survey->namespaces, error);
    const char *name;
    json_t *labels;

    json_object_foreach(survey->namespaces, name, labels) {
        if (result == 0 && has_any_key(labels, &request->labels)) {
            result = list_pods(request, name, survey, error);
            json_object_set_new(survey->listed, name, json_true());
        }
    }
    return result ?: list_pods(request, NULL, survey, error);
}

static int list_selected(const struct plugin_options *options, struct survey *survey,
                         struct error *error)
{
    const struct node_request *request = &options->request;

    if (plugin_options_are_for_cluster(options))
        return list_labelled(request, survey, error);

    const int result =
        request->labels.count ? read_namespace(survey, options->namespace, error) : 0;

    return result ?: list_pods(request, options->namespace, survey, error);
}

static bool opts_in(const json_t *labels)
{
    return json_text(labels, KUBE_POLICY) || json_text(labels, KUBE_CEILING);
}

/* Returns 1 if it has opted in. */
static int check_namespace(struct survey *survey, const char *name, struct error *error)
{
    const int result = read_namespace(survey, name, error);

    return result ?: opts_in(json_object_get(survey->namespaces, name));
}

/* The DaemonSet may be meant to leave a node out, so one matters only if it has a pod to enforce.
 */
static int check_agentless(struct survey *survey, struct node *node, struct error *error)
{
    AUTO_FREE char *path = xasprintf("/api/v1/pods?%s,spec.nodeName%%3D%s", UNFINISHED, node->name);
    AUTO_JSON json_t *namespaces = json_object();
    int result = proxy_list(path, true, take_namespace_of, namespaces, error);

    for (void *each = json_object_iter(namespaces); each && result == 0;
         each = json_object_iter_next(namespaces, each))
        result = check_namespace(survey, json_object_iter_key(each), error);
    node->is_needed = result > 0;
    return result < 0 ? result : 0;
}

static int list_all(struct survey *survey, struct error *error)
{
    int result = discovery_add_nodes(&survey->nodes, error);

    for (struct node *node = survey->nodes; node && result == 0; node = node->hh.next)
        result = node->agent ? 0 : check_agentless(survey, node, error);
    return result;
}

int discovery_add_enforced(const struct plugin_options *options, struct node **nodes,
                           struct pods *unplaced, struct error *error)
{
    CLEANUP(survey_clear)
    struct survey survey = {.namespaces = json_object(), .listed = json_object()};
    int result = proxy_list("/api/v1/namespaces?", true, take_namespace, survey.namespaces, error);
    const char *name;
    json_t *labels;

    json_object_foreach(survey.namespaces, name, labels)
        if (!opts_in(labels) || string_equal(name, options->home))
            json_object_set_new(survey.listed, name, json_true());
    result = result ?: list_pods(&options->request, NULL, &survey, error);
    for (struct node *found = survey.nodes; found; found = found->hh.next) {
        struct node *node = node_get(nodes, found->name);

        found->pods = TAKE(node->pods, found->pods);
    }
    survey.unplaced = TAKE(*unplaced, survey.unplaced);
    return result;
}

bool discovery_selects_all(const struct plugin_options *options)
{
    return plugin_options_are_for_cluster(options) && !options->request.labels.count;
}

int discovery_run(const struct plugin_options *options, struct node **nodes, struct pods *unplaced,
                  struct error *error)
{
    CLEANUP(survey_clear)
    struct survey survey = {.namespaces = json_object(), .listed = json_object()};
    AUTO_FREE char *agents = xasprintf("/api/v1/namespaces/%s/pods?%s", options->home, AGENTS);
    int result = proxy_list(agents, false, take_agent, &survey, error);

    if (result == 0)
        result = discovery_selects_all(options) ? list_all(&survey, error)
                                                : list_selected(options, &survey, error);
    if (result < 0)
        return result;
    for (const struct node *found = survey.nodes; found; found = found->hh.next)
        node_get(nodes, found->name);
    for (struct node *node = *nodes; node; node = node->hh.next) {
        struct node *found = node_get(&survey.nodes, node->name);

        string_set(&node->agent, found->agent);
        node->agent_rank = found->agent_rank;
        node->is_needed = found->is_needed;
        found->pods = TAKE(node->pods, found->pods);
    }
    survey.unplaced = TAKE(*unplaced, survey.unplaced);
    return 0;
}
