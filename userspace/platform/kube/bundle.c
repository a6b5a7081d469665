#include "platform/kube/bundle.h"

#include "base/alloc.h"
#include "events/text.h"
#include "platform/kube/call.h"
#include "policy/text.h"

static const char *name_of(const char *source)
{
    return source + strlen(KUBE_SOURCE_PREFIX);
}

static const char *find_key_like_policy(const json_t *data)
{
    const char *key;
    json_t *value;

    json_object_foreach((json_t *)data, key, value)
        if (strcasestr(key, "polic") || policy_text_resembles(key, KUBE_POLICY_KEY))
            return key;
    return NULL;
}

bool kube_bundle_is_meant(const json_t *configmap)
{
    return find_key_like_policy(json_object_get(configmap, "data")) ||
           find_key_like_policy(json_object_get(configmap, "binaryData"));
}

static json_t *text_in(const json_t *configmap, const char *home, const char *name,
                       struct error *error)
{
    const json_t *data = json_object_get(configmap, "data");
    json_t *text = json_object_get(data, KUBE_POLICY_KEY);

    if (json_is_string(text) && strlen(json_string_value(text)) == json_string_length(text))
        return text;
    if (!configmap)
        error_set(error, 0, "there is no ConfigMap '%.253s' in the namespace %s", name, home);
    else if (text)
        error_set(error, 0, "the ConfigMap %s/%s has a NUL; save it as UTF-8", home, name);
    else if (json_object_get(json_object_get(configmap, "binaryData"), KUBE_POLICY_KEY))
        error_set(error, 0, "the ConfigMap %s/%s has its policy as binary data; save it as UTF-8",
                  home, name);
    else if (find_key_like_policy(data))
        error_set(error, 0, "the ConfigMap %s/%s has no key '" KUBE_POLICY_KEY "'; rename '%s'",
                  home, name, find_key_like_policy(data));
    else
        error_set(error, 0, "the ConfigMap %s/%s has no key '" KUBE_POLICY_KEY "'", home, name);
    return NULL;
}

json_t *kube_bundle_text(const struct kube_mirror *configmaps, const char *name,
                         struct error *error)
{
    const char *home = configmaps->namespace;

    return text_in(kube_mirror_find(configmaps, home, name), home, name, error);
}

static int load(const struct kube_choice *choice,
                const char *(*text_of)(const char *, const void *),
                const struct policy_store *store, struct policy **policy, struct error *error)
{
    AUTO_FREE char *own = xasprintf(KUBE_SOURCE_PREFIX "%s", choice->policy ?: "");
    AUTO_FREE char *above = xasprintf(KUBE_SOURCE_PREFIX "%s", choice->ceiling ?: "");
    const struct policy_sources sources = {
        .policies = (const char *[]){own},
        .policy_count = choice->policy != NULL,
        .ceilings = (const char *[]){above},
        .ceiling_count = choice->ceiling != NULL,
        .text_of = text_of,
        .texts = store->context,
        .store = store,
    };

    *error->text = '\0';
    return policy_load_reporting(&sources, NULL,
                                 &(struct policy_reporter){policy_keep_first_fault, error}, policy);
}

static json_t *text_or_cause(json_t *text, const struct error *error)
{
    return text ? json_incref(text) : json_pack("[o]", text_to_json(error->text));
}

struct gathering {
    struct kube_reading *reading;
    const struct kube_mirror *configmaps;
};

static const char *gather(void *context, const char *root, const char *name, struct error *error)
{
    const struct gathering *gathering = context;
    json_t *text = kube_bundle_text(gathering->configmaps, name, error);

    (void)root;
    json_object_set_new(gathering->reading->bundle, name, text_or_cause(text, error));
    return json_string_value(text);
}

static const char *gathered_text(const char *source, const void *gathering)
{
    return json_text(((const struct gathering *)gathering)->reading->bundle, name_of(source));
}

/* A ConfigMap that is named after the preset that it uses can only mean that preset. */
static void note_passed_over(void *context, const char *word, const char *source, size_t line)
{
    json_t *words = ((struct gathering *)context)->reading->passed_over;

    if (strncmp(source, KUBE_SOURCE_PREFIX, strlen(KUBE_SOURCE_PREFIX)) == 0 &&
        strcmp(name_of(source), word) != 0 && !json_object_get(words, word))
        json_object_set_new(words, word, json_sprintf("%s:%zu", source, line));
}

void kube_reading_make(struct kube_reading *reading, const struct kube_mirror *configmaps,
                       const char *name)
{
    struct gathering gathering = {reading, configmaps};
    const struct policy_store store = {KUBE_SOURCE_PREFIX, gather, note_passed_over, &gathering};
    CLEANUP(policy_freep) struct policy *policy = NULL;
    struct error error;

    *reading = (struct kube_reading){json_object(), json_object(), NULL};
    if (!gather(&gathering, NULL, name, &error) ||
        load(&(struct kube_choice){.policy = name}, gathered_text, &store, &policy, &error) < 0)
        reading->fault = xstrdup(error.text);
}

void kube_reading_clear(struct kube_reading *reading)
{
    json_decref(reading->bundle);
    json_decref(reading->passed_over);
    free(reading->fault);
    *reading = (struct kube_reading){0};
}

bool kube_reading_is_current(const struct kube_reading *reading,
                             const struct kube_mirror *configmaps)
{
    const char *name;
    json_t *read;

    json_object_foreach(reading->bundle, name, read) {
        struct error error;
        AUTO_JSON json_t *now = text_or_cause(kube_bundle_text(configmaps, name, &error), &error);

        if (!json_equal(read, now))
            return false;
    }
    return reading->bundle != NULL;
}

int kube_reading_check_names(const struct kube_reading *reading,
                             const struct kube_mirror *configmaps, struct error *error)
{
    const char *word;
    json_t *place;

    json_object_foreach(reading->passed_over, word, place)
        if (kube_bundle_text(configmaps, word, error))
            return error_set(
                error, -EEXIST,
                "%s: '%s' is built into 'use', so the ConfigMap of that name is not read here; to use the ConfigMap, rename it",
                json_string_value(place), word);
    return 0;
}

/* The policy and the ceiling may have different versions of a ConfigMap that both use. */
static const char *bundled(void *bundles, const char *root, const char *name, struct error *error)
{
    error_set(error, 0, "its last valid text is not on this node");
    return json_text(json_object_get(bundles, name_of(root)), name);
}

static const char *bundled_text(const char *source, const void *bundles)
{
    return json_text(json_object_get(bundles, name_of(source)), name_of(source));
}

int kube_bundle_load(const json_t *bundles, const struct kube_choice *choice,
                     struct policy **policy, struct error *error)
{
    const struct policy_store store = {KUBE_SOURCE_PREFIX, bundled, NULL, (void *)bundles};

    return load(choice, bundled_text, &store, policy, error);
}

struct fetching {
    const struct kube_api *api;
    const char *home;
    json_t *configmaps;
    int result; /* of the first request that failed */
    struct error cause;
};

static const char *fetch(void *context, const char *root, const char *name, struct error *error)
{
    struct fetching *fetching = context;

    (void)root;
    if (!json_object_get(fetching->configmaps, name) && kube_is_name(name) && !fetching->result) {
        AUTO_FREE char *path =
            xasprintf("/api/v1/namespaces/%s/configmaps/%s", fetching->home, name);
        json_t *configmap = NULL;
        const int result =
            kube_api_call(fetching->api, &(struct kube_request){.path = path}, &configmap, error);

        if (result < 0 && result != -ENOENT)
            fetching->result = error_set(&fetching->cause, result,
                                         "cannot get the ConfigMap %s: %s", name, error->text);
        json_object_set_new(fetching->configmaps, name, configmap);
    }
    return json_string_value(
        text_in(json_object_get(fetching->configmaps, name), fetching->home, name, error));
}

static const char *fetched_text(const char *source, const void *fetching)
{
    return fetch((void *)fetching, NULL, name_of(source), &(struct error){0});
}

int kube_bundle_fetch(const struct kube_api *api, const char *home,
                      const struct kube_choice *choice, struct policy **policy, struct error *error)
{
    AUTO_JSON json_t *configmaps = json_object();
    struct fetching fetching = {.api = api, .home = home, .configmaps = configmaps};
    const struct policy_store store = {KUBE_SOURCE_PREFIX, fetch, NULL, &fetching};
    const bool has_texts = (!choice->ceiling || fetch(&fetching, NULL, choice->ceiling, error)) &&
                           (!choice->policy || fetch(&fetching, NULL, choice->policy, error));
    const int result = has_texts ? load(choice, fetched_text, &store, policy, error) : -EINVAL;

    return fetching.result ? error_set(error, fetching.result, "%s", fetching.cause.text) : result;
}
