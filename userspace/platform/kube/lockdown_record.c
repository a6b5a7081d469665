#include "platform/kube/lockdown_record.h"

#include "api/client.h"
#include "base/file.h"

static json_t *record_of(struct kube_node *node)
{
    if (!node->lockdowns)
        node->lockdowns = json_load_file(KUBE_LOCKDOWN_RECORD, 0, NULL) ?: json_object();
    return node->lockdowns;
}

/* A sandbox that is unlocked has the id in the record. One with another id never had the lockdown.
 */
static bool has_lost(struct kube_node *node, const json_t *pod, const struct kube_sandbox *sandbox)
{
    const char *id = json_text(record_of(node), kube_meta(pod, "uid"));

    return id && (!sandbox || strcmp(id, sandbox->id) != 0);
}

int kube_lockdown_restore(struct kube_node *node, const json_t *pod,
                          const struct kube_sandbox *sandbox, struct error *error)
{
    AUTO_JSON json_t *reply = NULL;

    if (!has_lost(node, pod, sandbox))
        return 0;

    const int result =
        DAEMON_CALL(&reply, error, "POST", "sandboxes/%s/lockdown", kube_meta(pod, "uid"),
                    .reason = "its last sandbox was locked down");
    if (result < 0)
        return result;
    json_object_set(node->lockdowns, kube_meta(pod, "uid"), json_object_get(reply, "id"));
    node->are_lockdowns_unsaved = true;
    return 0;
}

static bool is_persons(const struct kube_sandbox *sandbox)
{
    return json_is_true(json_object_get(sandbox->summary, "locked")) &&
           !json_is_true(json_object_get(sandbox->summary, "locked_by_label"));
}

/* The id to keep for that pod, or NULL. */
static const char *locked_id(struct kube_node *node, const json_t *pod,
                             const struct kube_sandbox *sandbox)
{
    struct error error;

    if (sandbox && is_persons(sandbox))
        return sandbox->id;
    if (!has_lost(node, pod, sandbox))
        return NULL;
    if (sandbox && kube_lockdown_restore(node, pod, sandbox, &error) < 0)
        log_message("%s/%s: %s", kube_meta(pod, "namespace"), kube_meta(pod, "name"), error.text);
    return json_text(node->lockdowns, kube_meta(pod, "uid"));
}

void kube_lockdown_record(struct kube_node *node, const struct kube_sandboxes *sandboxes)
{
    AUTO_JSON json_t *record = json_object();
    const char *key;
    json_t *pod;

    json_object_foreach(node->pods.objects, key, pod)
        json_object_set_new(record, kube_meta(pod, "uid"),
                            json_string(locked_id(node, pod, kube_pod_find(sandboxes, pod))));
    if (json_equal(record, record_of(node)) && !node->are_lockdowns_unsaved)
        return;

    AUTO_FREE char *text = json_dumps(record, JSON_COMPACT);
    const int result =
        text ? file_replace(KUBE_LOCKDOWN_RECORD, text, strlen(text), 0600) : -ENOMEM;

    if (result < 0)
        log_message("lockdowns will not outlast a reboot: cannot write " KUBE_LOCKDOWN_RECORD
                    ": %s",
                    strerror(-result));
    node->are_lockdowns_unsaved = result < 0;
    record = TAKE(node->lockdowns, record);
}
