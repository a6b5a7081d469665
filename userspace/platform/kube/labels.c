#include "platform/kube/labels.h"

#include "base/alloc.h"
#include "model/workload_labels.h"
#include "platform/kube/api.h"
#include "platform/kube/call.h"

/* In an incident, a value such as `True` or `yes` must not be a lockdown that never happened. */
bool kube_asks_for_lockdown(const json_t *object)
{
    static const char *const refusals[] = {"false", "no", "off", "0"};
    const char *value = kube_label(object, WORKLOAD_LABEL_LOCKDOWN);

    for (size_t i = 0; value && i < ARRAY_SIZE(refusals); i++)
        if (strcasecmp(value, refusals[i]) == 0)
            return false;
    return value;
}

char *kube_lockdown_cause(const json_t *namespace, const json_t *pod)
{
    const json_t *holder = kube_asks_for_lockdown(namespace) ? namespace : pod;

    if (!kube_asks_for_lockdown(holder))
        return NULL;
    return xasprintf("the %s %s has the label " WORKLOAD_LABEL_LOCKDOWN "=%s",
                     holder == pod ? "pod" : "namespace", kube_meta(holder, "name"),
                     kube_label(holder, WORKLOAD_LABEL_LOCKDOWN));
}

struct gathering {
    json_t *kept;
    size_t bytes, omitted;
    struct text_stream rest;
    FILE *out; /* into `rest` */
};

static void keep(struct gathering *all, const char *key, const char *value)
{
    const size_t size = strlen(key) + strlen(value);

    if (json_object_size(all->kept) < FIELDS_MAX_LABELS && size <= WORKLOAD_LABEL_MAX_BYTES &&
        all->bytes + size <= WORKLOAD_LABELS_MAX_BYTES) {
        json_object_set_new(all->kept, key, json_string(value));
        all->bytes += size;
    } else {
        fprintf(all->out, "%s%s=%s,", all->omitted++ ? "" : ",", key, value);
    }
}

/* Of the keys that are egressctl's, only those by which a namespace chooses are passed on. */
static bool is_reserved(const char *key, bool is_trusted)
{
    if (strncmp(key, "egressctl", strlen("egressctl")) == 0)
        return !is_trusted || (strcmp(key, KUBE_POLICY) != 0 && strcmp(key, KUBE_CEILING) != 0);
    return strcmp(key, KUBE_UID_LABEL) == 0 || strcmp(key, KUBE_RUNTIME_ID_LABEL) == 0;
}

static json_t *labels_of(const json_t *object)
{
    return json_object_get(json_object_get(object, "metadata"), "labels");
}

/* The API server sorts them by key, so the same ones fit each time. */
static void keep_all(struct gathering *all, const json_t *object, const json_t *above)
{
    const char *key;
    json_t *value;

    json_object_foreach(labels_of(object), key, value)
        if (json_is_string(value) && !is_reserved(key, !kube_meta(object, "namespace")) &&
            !kube_label(above, key))
            keep(all, key, json_string_value(value));
}

static struct labels containers_of(const json_t *pod)
{
    static const char *const lists[] = {"containerStatuses", "initContainerStatuses",
                                        "ephemeralContainerStatuses"};
    AUTO_JSON json_t *names = json_object();
    const json_t *status;
    size_t index;

    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        json_array_foreach(json_object_get(json_object_get(pod, "status"), lists[i]), index,
                           status) {
            const char *id = strrchr(json_text(status, "containerID") ?: "", '/');

            if (id)
                json_object_set(names, id + 1, json_object_get(status, "name"));
        }
    }
    return workload_labels_fit(names);
}

struct api_relabel kube_labels_make(const json_t *namespace, const json_t *pod,
                                    bool is_lockdown_only)
{
    AUTO_JSON json_t *kept = json_object();
    struct gathering all = {.kept = kept};

    all.out = text_stream_open(&all.rest);
    if (kube_asks_for_lockdown(namespace) || kube_asks_for_lockdown(pod))
        keep(&all, WORKLOAD_LABEL_LOCKDOWN, "true");
    if (is_lockdown_only)
        keep(&all, KUBE_LOCKDOWN_ONLY, "true");
    keep_all(&all, namespace, NULL);
    keep_all(&all, pod, namespace);
    if (all.omitted)
        json_object_set_new(kept, WORKLOAD_LABELS_OMITTED, json_sprintf("%zu", all.omitted));

    AUTO_FREE char *rest = text_stream_close(&all.rest);
    return (struct api_relabel){.workload_labels = workload_labels_fit(kept),
                                .omitted_labels = all.omitted ? TAKE_PTR(rest) : NULL,
                                .pod_containers = containers_of(pod)};
}

void kube_labels_clear(struct api_relabel *labels)
{
    fields_clear(api_relabel_fields, labels);
}

static bool are_equal(const struct labels *labels, const json_t *object)
{
    for (size_t i = 0; i < labels->count; i++)
        if (!json_has_text(object, labels->items[i].key, labels->items[i].value))
            return false;
    return json_object_size(object) == labels->count;
}

bool kube_labels_are_set(const struct api_relabel *labels, const json_t *summary)
{
    return are_equal(&labels->workload_labels, json_object_get(summary, "workload_labels")) &&
           are_equal(&labels->pod_containers, json_object_get(summary, "pod_containers")) &&
           string_equal(labels->omitted_labels, json_text(summary, "omitted_labels"));
}

bool kube_labels_have(const json_t *summary, const char *key)
{
    return json_has_text(json_object_get(summary, "workload_labels"), key, "true");
}
