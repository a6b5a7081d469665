#include "model/format1.h"

static json_t *workload_of(const json_t *spec)
{
    const char *pod = json_text(json_object_get(spec, "labels"), "pod_uid");

    if (json_text(spec, "container"))
        return json_sprintf("container:%s", json_text(spec, "container"));
    if (json_text(spec, "unit"))
        return json_sprintf("unit:%s", json_text(spec, "unit"));
    return pod && json_has_text(spec, "kind", "pod") ? json_sprintf("pod:%s", pod) : NULL;
}

void format1_convert(json_t *sandbox)
{
    json_t *spec = json_object_get(sandbox, "spec"), *requests = json_array(), *request;
    const char *id;

    json_object_foreach(json_object_get(spec, "requests"), id, request) {
        json_object_set_new(request, "id", json_string(id));
        json_array_append(requests, request);
    }
    json_object_set_new(spec, "requests", requests);
    json_object_set_new(spec, "workload", workload_of(spec));
    json_object_set_new(spec, "started_in_audit",
                        json_boolean(json_has_text(spec, "mode", "audit")));
    /* Each reads its own members of it. */
    json_object_set(sandbox, "config", spec);
    json_object_set(sandbox, "state", spec);
}
