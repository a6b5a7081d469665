#include "cli/node/scope.h"

#include "api/client.h"

#define WORKLOAD_PREFIX "pod:"

const char *node_scope_pod_uid(const json_t *sandbox)
{
    const char *workload = json_text(sandbox, "workload") ?: "";
    const size_t length = strlen(WORKLOAD_PREFIX);

    return strncmp(workload, WORKLOAD_PREFIX, length) == 0 ? workload + length : NULL;
}

static bool has_labels(const struct node_request *request, const json_t *item)
{
    const struct labels *wanted = &request->labels;

    for (size_t i = 0; i < request->pod_uids.count; i++)
        if (string_equal(node_scope_pod_uid(item), request->pod_uids.items[i]))
            return true;
    for (size_t i = 0; i < wanted->count; i++)
        if (!json_has_text(json_object_get(item, "labels"), wanted->items[i].key,
                           wanted->items[i].value))
            return false;
    return true;
}

bool node_scope_takes(const struct node_scope *scope, const json_t *item)
{
    const struct node_request *request = scope->request;
    const bool is_for_cluster = string_equal(scope->namespace, NODE_ALL_NAMESPACES);
    const char *id = json_text(item, "sandbox_id") ?: json_text(item, "id");

    /* A loss that names no sandbox counts every tenant's events. */
    if (json_has_text(item, "type", "lost") && !json_text(item, "sandbox"))
        return is_for_cluster;
    if (!json_text(item, "pod") || !json_text(item, "namespace") ||
        json_object_get(item, "member_uid"))
        return false;
    return (is_for_cluster || json_has_text(item, "namespace", scope->namespace)) &&
           (!request->pod || json_has_text(item, "pod", request->pod)) &&
           (!request->sandbox_id || string_equal(id, request->sandbox_id)) &&
           has_labels(request, item);
}

int node_scope_list(const struct node_scope *scope, const char *path, json_t **list,
                    struct error *error)
{
    AUTO_JSON json_t *all = NULL;
    const int result = DAEMON_CALL(&all, error, "GET", path, .timeout_ms = scope->patience_ms);
    json_t *item;
    size_t index;

    if (result < 0)
        return result;
    *list = json_array();
    json_array_foreach(all, index, item)
        if (node_scope_takes(scope, item))
            json_array_append(*list, item);
    return 0;
}

int node_scope_find_sandbox(const struct node_scope *scope, json_t **sandbox, struct error *error)
{
    AUTO_JSON json_t *list = NULL;

    if (!scope->request->pod && !scope->request->sandbox_id)
        return error_set(error, -EINVAL, "the request names no pod");

    const int result = node_scope_list(scope, "sandboxes?stopped=true", &list, error);

    if (result < 0)
        return result;
    /* A pod that was made again under its name comes after the one that is going. */
    *sandbox = json_incref(json_array_get(list, json_array_size(list) - 1));
    return *sandbox ? 0 : error_set(error, -ENOENT, "the pod has no sandbox");
}

int node_scope_find_request(const struct node_scope *scope, json_t **request, struct error *error)
{
    const char *id = scope->request->request_id ?: "";
    AUTO_JSON json_t *all = NULL;
    const int result = DAEMON_CALL(&all, error, "GET", "requests");
    json_t *each, *found = NULL;
    size_t index, count = 0;

    if (result < 0)
        return result;
    json_array_foreach(all, index, each) {
        if (json_has_text(each, "id", id)) {
            found = each;
            count++;
        }
    }
    /* The daemon goes by the id alone, so one that two sandboxes have could reach the other. */
    if (count != 1 || !node_scope_takes(scope, found))
        return error_set(error, -ENOENT, "no request with the id '%.40s' waits", id);
    *request = json_incref(found);
    return 0;
}
