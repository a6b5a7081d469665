#include "cli/node/change.h"

#include "api/client.h"
#include "base/process.h"
#include "base/program.h"
#include "cli/direct.h"
#include "cli/output.h"
#include "model/store.h"

/* After this long, a lockdown is made in the kernel's maps. */
#define LOCKDOWN_MS 2000

static void add_result(json_t *results, const json_t *subject, json_t *reply)
{
    json_object_set(reply, "namespace", json_object_get(subject, "namespace"));
    json_object_set(reply, "pod", json_object_get(subject, "pod"));
    json_object_set_new(reply, "pod_uid", json_string(node_scope_pod_uid(subject)));
    json_array_append_new(results, reply);
}

static int answer(const struct node_scope *scope, bool approves, json_t *results,
                  struct error *error)
{
    const struct api_control body = {.seconds = scope->request->seconds};
    AUTO_JSON json_t *request = NULL;
    json_t *reply = NULL;
    int result = node_scope_find_request(scope, &request, error);

    if (result == 0)
        result = DAEMON_CALL(&reply, error, "POST",
                             approves ? "requests/%s/approve" : "requests/%s/reject",
                             json_text(request, "id"), approves ? api_approve_fields : NULL, &body);
    if (result == 0)
        add_result(results, request, reply);
    return result;
}

static int grant(const struct node_scope *scope, json_t *results, struct error *error)
{
    const struct api_control body = {.rule = scope->request->rule,
                                     .seconds = scope->request->seconds};
    AUTO_JSON json_t *sandbox = NULL;
    json_t *reply = NULL;
    int result = node_scope_find_sandbox(scope, &sandbox, error);

    if (result == 0)
        result = DAEMON_CALL(&reply, error, "POST", "sandboxes/%s/grant", json_text(sandbox, "id"),
                             api_grant_fields, &body);
    if (result == 0)
        add_result(results, sandbox, reply);
    return result;
}

/* Enough of what the daemon would list, from its store. */
static int list_stored(const struct node_scope *scope, json_t **list, struct error *error)
{
    CLEANUP(stored_sandboxes_clear) struct stored_sandboxes stored = {0};
    const int result = store_load(&stored, error);

    *list = json_array();
    for (size_t i = 0; i < stored.count; i++) {
        const struct sandbox_config *config = &stored.items[i].config;
        AUTO_JSON json_t *sandbox = fields_write(sandbox_config_fields, config);

        json_object_set_new(sandbox, "id", json_string(stored.items[i].id));
        json_object_set_new(sandbox, "labels", sandbox_config_describe_labels(config));
        if (node_scope_takes(scope, sandbox))
            json_array_append(*list, sandbox);
    }
    return result;
}

static int lock_down(const json_t *sandbox, bool *has_daemon, json_t **reply, struct error *error)
{
    CLEANUP(direct_result_clear) struct direct_result direct = {0};
    const char *id = json_text(sandbox, "id");
    int result = *has_daemon ? DAEMON_CALL(reply, error, "POST", "sandboxes/%s/lockdown", id,
                                           .timeout_ms = LOCKDOWN_MS)
                             : -ECONNREFUSED;

    if (!api_is_unanswered(result) && result != -EAGAIN)
        return result;
    *has_daemon = false;
    result = direct_lockdown(id, NULL, &direct, error);
    if (result == 0)
        *reply = json_pack("{s:s, s:s, s:b, s:b, s:s}", "name", json_text(sandbox, "name"), "id",
                           id, "locked", true, "changed", direct.items[0].changed, "warning",
                           "this is in force, and the daemon will record it when it runs again");
    return result;
}

static int set_lock(const struct node_scope *scope, bool locks, json_t *results,
                    struct error *error)
{
    const struct node_request *request = scope->request;
    AUTO_JSON json_t *sandboxes = NULL;
    const json_t *sandbox;
    size_t index;

    if (!request->pod && !request->sandbox_id && !request->labels.count && !request->is_for_all)
        return error_set(error, -EINVAL, "the request selects no pod");

    const struct node_scope hurried = {scope->namespace, request, locks ? LOCKDOWN_MS : 0};
    int result = node_scope_list(&hurried, "sandboxes?stopped=true", &sandboxes, error);
    bool has_daemon = result == 0;

    if (locks && !has_daemon)
        result = list_stored(scope, &sandboxes, error);
    json_array_foreach(sandboxes, index, sandbox) {
        json_t *reply = NULL;
        struct error why;
        const int code = locks ? lock_down(sandbox, &has_daemon, &reply, &why)
                               : DAEMON_CALL(&reply, &why, "POST", "sandboxes/%s/unlock",
                                             json_text(sandbox, "id"));

        if (code < 0) {
            reply = output_describe_error(code, why.text);
            json_object_set(reply, "name", json_object_get(sandbox, "name"));
        }
        add_result(results, sandbox, reply);
    }
    return result;
}

static int uninstall(const struct node_scope *scope, struct error *error)
{
    AUTO_FREE char *self = realpath(PROGRAM_SELF, NULL), *output = NULL;

    if (!string_equal(scope->namespace, NODE_ALL_NAMESPACES))
        return error_set(error, -EPERM, "uninstall needs the right in every namespace");
    if (!self || process_run((const char *[]){self, "kube-agent", "--uninstall", NULL}, &output))
        return error_set(error, -EIO, "'egressctl kube-agent --uninstall' failed");
    return 0;
}

int node_change(const struct node_scope *scope, const char *verb, json_t *results,
                struct error *error)
{
    if (string_equal(verb, "approve") || string_equal(verb, "reject"))
        return answer(scope, string_equal(verb, "approve"), results, error);
    if (string_equal(verb, "lockdown") || string_equal(verb, "unlock"))
        return set_lock(scope, string_equal(verb, "lockdown"), results, error);
    if (string_equal(verb, "grant"))
        return grant(scope, results, error);
    if (string_equal(verb, "uninstall"))
        return uninstall(scope, error);
    return error_set(error, -EINVAL, "this node's egressctl has no verb '%.40s'", verb);
}
