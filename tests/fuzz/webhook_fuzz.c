/* An input is an AdmissionReview, and also a pod. */
#include "fuzz.h"

#include "../unit/webhook_reviews.h"
#include "platform/kube/refusals.h"
#include "platform/webhook/inject.h"

static const struct webhook_reviewer reviewer = {.image = WEBHOOK_IMAGE};

/* No input reaches a server. */
__typeof__(kube_api_call) stand_in_call __asm__("__wrap_kube_api_call");

int stand_in_call(const struct kube_api *api, const struct kube_request *request, json_t **object,
                  struct error *error)
{
    (void)api, (void)object;
    REQUIRE(!strstr(request->path, "/."));
    return error_set(error, -ENOTCONN, "there is no API server");
}

/* An admitted pod has a sound wait container, and a second pass leaves it as it is. */
static void check_pod(const json_t *pod)
{
    AUTO_JSON json_t *review = review_of(pod);
    AUTO_JSON json_t *answer = webhook_mutate(&reviewer, review);
    const json_t *response = json_object_get(answer, "response");
    struct error error;

    json_decref(webhook_validate(&reviewer, review));
    kube_refusals_check(pod, pod, &error);
    if (!json_is_true(json_object_get(response, "allowed"))) {
        REQUIRE(json_text(json_object_get(response, "status"), "message"));
        return;
    }

    AUTO_JSON json_t *stored = patched(pod, response);
    REQUIRE(stored && webhook_inject_check(stored, WEBHOOK_IMAGE, NULL, &error) == 0);

    AUTO_JSON json_t *again = json_deep_copy(stored);
    REQUIRE(webhook_inject(again, WEBHOOK_IMAGE, &error) == 0 && json_equal(again, stored));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_JSON json_t *input = json_loadb((const char *)data, size, JSON_ALLOW_NUL, NULL);

    json_decref(webhook_mutate(&reviewer, input));
    json_decref(webhook_validate(&reviewer, input));
    if (json_is_object(input))
        check_pod(input);
    return 0;
}
