#include "platform/kube/secrets.h"

#include "base/alloc.h"
#include "base/base64.h"
#include "base/secret_read.h"
#include "base/strings.h"
#include "platform/kube/api.h"

bool kube_pod_trusts(const json_t *pod)
{
    const json_t *volume;
    size_t index;

    json_array_foreach(json_object_get(json_object_get(pod, "spec"), "volumes"), index, volume)
        if (json_has_text(volume, "name", KUBE_TRUST_VOLUME))
            return true;
    return false;
}

json_t *kube_pod_placeholders(const json_t *pod)
{
    AUTO_JSON json_t *note = json_loads(kube_annotation(pod, KUBE_PLACEHOLDERS) ?: "", 0, NULL);
    const char *name;
    json_t *placeholder;

    json_object_foreach(json_object_get(note, "placeholders"), name, placeholder)
        if (!json_is_string(placeholder))
            return NULL;
    return TAKE_PTR(note);
}

bool kube_secret_is_bound(const json_t *secret, const char *namespace)
{
    AUTO_FREE char *list = xstrdup(kube_annotation(secret, KUBE_SECRET_NAMESPACES) ?: "");

    if (!namespace || !*namespace || !string_equal(kube_label(secret, KUBE_SECRET), "true") ||
        kube_meta(secret, "deletionTimestamp"))
        return false;
    for (char *rest = list; rest;)
        if (strcmp(strsep(&rest, ", \t\r\n"), namespace) == 0)
            return true;
    return false;
}

static int take(const json_t *secret, const char *name, struct kube_value *value,
                struct error *error)
{
    const char *encoded = json_text(json_object_get(secret, "data"), name) ?: "";
    AUTO_FREE char *source = xasprintf(SECRET_FROM_KUBERNETES "%s", kube_meta(secret, "name"));
    size_t size = 0;
    AUTO_FREE char *bytes = base64_decode(encoded, strlen(encoded), &size);
    const int result = secret_take(name, source, bytes, size, &value->text, error);

    explicit_bzero(bytes, size);
    string_set(&value->secret, kube_meta(secret, "name"));
    return result;
}

int kube_secrets_find(const json_t *secrets, const char *namespace, const char *name,
                      struct kube_value *value, struct error *error)
{
    const json_t *secret, *found = NULL;
    size_t index;

    json_array_foreach(secrets, index, secret) {
        if (!kube_secret_is_bound(secret, namespace) ||
            !json_object_get(json_object_get(secret, "data"), name))
            continue;
        if (found)
            return error_set(error, -EEXIST,
                             "the secret %s: the Secrets %s and %s both have that key for the "
                             "namespace %s; remove it from one",
                             name, kube_meta(found, "name"), kube_meta(secret, "name"), namespace);
        found = secret;
    }
    if (!found)
        return error_set(error, -ENOENT,
                         "the secret %s: no Secret with that key is bound to the namespace %s; one "
                         "beside the policies needs the label " KUBE_SECRET "=true, and the "
                         "namespace in its annotation " KUBE_SECRET_NAMESPACES,
                         name, namespace);
    return take(found, name, value, error);
}

void kube_value_clear(struct kube_value *value)
{
    secret_free(value->text);
    free(value->secret);
    *value = (struct kube_value){0};
}
