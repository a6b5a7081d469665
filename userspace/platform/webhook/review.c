#include "platform/webhook/review.h"

#include "base/alloc.h"
#include "base/base64.h"
#include "events/text.h"
#include "platform/kube/call.h"
#include "platform/kube/refusals.h"
#include "platform/webhook/inject.h"
#include "platform/webhook/patch.h"

#define API_VERSION "admission.k8s.io/v1"
#define FORBIDDEN 403

typedef int judge(const struct webhook_reviewer *reviewer, const json_t *request, json_t *response,
                  struct error *error);

static json_t *spec_list(const json_t *pod, const char *key)
{
    return json_object_get(json_object_get(pod, "spec"), key);
}

static void append_from(json_t *to, const json_t *from, size_t first)
{
    for (size_t i = first; i < json_array_size(from); i++)
        if (json_is_object(json_array_get(from, i)))
            json_array_append(to, json_array_get(from, i));
}

static bool was_there(const json_t *container, const json_t *old_pod)
{
    const json_t *each;
    size_t index;

    json_array_foreach(spec_list(old_pod, "ephemeralContainers"), index, each)
        if (json_equal(json_object_get(each, "name"), json_object_get(container, "name")))
            return true;
    return false;
}

/* `old_pod` is NULL for a new pod. */
static json_t *open_containers(const json_t *pod, const json_t *old_pod)
{
    json_t *containers = json_array();

    if (!old_pod) {
        append_from(containers, spec_list(pod, "initContainers"), 1);
        append_from(containers, spec_list(pod, "containers"), 0);
        return containers;
    }
    append_from(containers, spec_list(pod, "ephemeralContainers"), 0);
    for (size_t i = json_array_size(containers); i-- > 0;)
        if (was_there(json_array_get(containers, i), old_pod))
            json_array_remove(containers, i);
    return containers;
}

static int take_step(const struct webhook_reviewer *reviewer, const char *name, json_t *pod,
                     const json_t *old_pod, json_t *response, struct error *error)
{
    AUTO_FREE char *path = xasprintf("/api/v1/namespaces/%s", name);
    AUTO_JSON json_t *namespace = NULL;
    struct error cause;
    int result =
        kube_api_call(reviewer->api, &(struct kube_request){.path = path}, &namespace, &cause);

    if (result < 0)
        return error_set(error, result, "egressctl cannot read the namespace %s: %s", name,
                         cause.text);

    AUTO_JSON json_t *containers = open_containers(pod, old_pod);
    AUTO_JSON json_t *warnings = json_array();

    result = reviewer->step(&(struct webhook_admission){.api = reviewer->api,
                                                        .home = reviewer->home,
                                                        .namespace = namespace,
                                                        .pod = pod,
                                                        .containers = containers,
                                                        .is_update = old_pod != NULL,
                                                        .warnings = warnings},
                            error);
    if (json_array_size(warnings))
        json_object_set(response, "warnings", warnings);
    return result;
}

static int mutate(const struct webhook_reviewer *reviewer, const json_t *request, json_t *response,
                  struct error *error)
{
    const json_t *given = json_object_get(request, "object");
    const bool is_new = json_has_text(request, "operation", "CREATE");
    const json_t *old_pod = is_new ? NULL : json_object_get(request, "oldObject");
    AUTO_JSON json_t *pod = json_deep_copy(given);

    /* A pod that is older than the webhook has no volume to give an ephemeral container. */
    if (!is_new && !kube_has_wait_container(old_pod))
        return 0;

    int result = is_new ? webhook_inject(pod, reviewer->image, error) : 0;
    if (result == 0 && reviewer->step)
        result =
            take_step(reviewer, json_text(request, "namespace"), pod, old_pod, response, error);
    if (result < 0 || json_equal(given, pod))
        return result;

    AUTO_JSON json_t *patch = webhook_patch(given, pod);
    AUTO_FREE char *text = json_dumps(patch, JSON_COMPACT);

    if (!text)
        return error_set(error, -EINVAL, "egressctl cannot write the pod's changes as JSON");

    AUTO_FREE char *encoded = base64_encode(text, strlen(text));
    json_object_set_new(response, "patchType", json_string("JSONPatch"));
    json_object_set_new(response, "patch", json_string(encoded));
    return 0;
}

static int validate(const struct webhook_reviewer *reviewer, const json_t *request,
                    json_t *response, struct error *error)
{
    const json_t *pod = json_object_get(request, "object");
    const char *class = kube_runtime_class(pod);
    AUTO_FREE char *handler = NULL;
    int result = webhook_inject_check(pod, reviewer->image, reviewer->mirrors, error);

    (void)response;
    if (result < 0 || !class)
        return result;
    result = kube_runtime_fetch(reviewer->api, class, &handler, error);
    return result < 0 ? result : kube_runtime_check(class, handler, error);
}

static json_t *answer(const struct webhook_reviewer *reviewer, const json_t *review, judge *decide)
{
    const json_t *request = json_object_get(review, "request");
    struct error error;

    if (!json_has_text(review, "apiVersion", API_VERSION) || !json_text(request, "uid") ||
        !json_has_text(json_object_get(request, "kind"), "kind", "Pod") ||
        !kube_is_name(json_text(request, "namespace")) ||
        !json_is_object(json_object_get(request, "object")))
        return NULL;

    json_t *response = json_pack("{s:s}", "uid", json_text(request, "uid"));
    const bool is_allowed = decide(reviewer, request, response, &error) == 0;

    json_object_set_new(response, "allowed", json_boolean(is_allowed));
    if (!is_allowed)
        json_object_set_new(response, "status",
                            json_pack("{s:i, s:s, s:o}", "code", FORBIDDEN, "reason", "Forbidden",
                                      "message", text_to_json(error.text)));
    return json_pack("{s:s, s:s, s:o}", "apiVersion", API_VERSION, "kind", "AdmissionReview",
                     "response", response);
}

json_t *webhook_mutate(const struct webhook_reviewer *reviewer, const json_t *review)
{
    return answer(reviewer, review, mutate);
}

json_t *webhook_validate(const struct webhook_reviewer *reviewer, const json_t *review)
{
    return answer(reviewer, review, validate);
}
