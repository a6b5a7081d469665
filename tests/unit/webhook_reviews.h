/* The API server's side of a review, for the webhook's unit test and its fuzzer. */
#pragma once

#include "base/alloc.h"
#include "base/base64.h"
#include "platform/webhook/review.h"

#define WEBHOOK_IMAGE "registry.test:5000/egressctl:2"

static inline json_t *review_of(const json_t *pod)
{
    return json_pack("{s:s, s:{s:s, s:{s:s}, s:s, s:s, s:O}}", "apiVersion", "admission.k8s.io/v1",
                     "request", "uid", "17", "kind", "kind", "Pod", "namespace", "team",
                     "operation", "CREATE", "object", pod);
}

static inline void unescape_pointer(char *key)
{
    char *out = key;

    for (; *key; key++)
        *out++ = *key != '~' ? *key : *++key == '0' ? '~' : '/';
    *out = '\0';
}

/* The webhook addresses only members of objects. */
static inline bool apply_operation(json_t *object, const json_t *operation)
{
    AUTO_FREE char *path = xstrdup(json_text(operation, "path"));

    for (char *rest = path + 1;;) {
        char *key = strsep(&rest, "/");

        unescape_pointer(key);
        if (!rest)
            return (json_has_text(operation, "op", "remove")
                        ? json_object_del(object, key)
                        : json_object_set(object, key, json_object_get(operation, "value"))) == 0;
        object = json_object_get(object, key);
    }
}

/* The pod with the response's patch applied, or NULL if that does not apply. */
static inline json_t *patched(const json_t *pod, const json_t *response)
{
    const char *encoded = json_text(response, "patch") ?: "W10="; /* [] */
    size_t size, index;
    AUTO_FREE char *text = base64_decode(encoded, strlen(encoded), &size);
    AUTO_JSON json_t *patch = json_loadb(text, size, JSON_ALLOW_NUL, NULL);
    AUTO_JSON json_t *copy = json_deep_copy(pod);
    const json_t *operation;

    json_array_foreach(patch, index, operation)
        if (!apply_operation(copy, operation))
            return NULL;
    return patch ? TAKE_PTR(copy) : NULL;
}
