#include "platform/kube/library.h"

#include "base/alloc.h"
#include "base/file.h"
#include "events/text.h"
#include "policy/policy.h"

#define SAVED_TEXTS "/run/egressctl/configmaps.json"
#define SOURCE_PREFIX "configmap:"
#define DATA_KEY "policy"

void kube_library_open(struct kube_library *library, const struct kube_mirror *configmaps)
{
    json_t *saved = json_load_file(SAVED_TEXTS, 0, NULL);

    *library = (struct kube_library){
        .configmaps = configmaps,
        .texts = json_is_object(saved) ? json_copy(saved) : json_object(),
        .saved = saved,
        .faults = json_object(),
        .used = json_object(),
    };
}

static void free_policies(struct kube_policy *policy)
{
    while (policy) {
        AUTO_FREE struct kube_policy *first = TAKE(policy, policy->next);

        free(first->key);
        free(first->packed);
        free(first->digest);
        fields_clear(sandbox_sources_fields, &first->sources);
    }
}

void kube_library_close(struct kube_library *library)
{
    json_decref(library->texts);
    json_decref(library->saved);
    json_decref(library->faults);
    free_policies(library->built);
    json_decref(library->used);
}

static const char *text_of(const char *source, const void *texts)
{
    return json_text(texts, source + strlen(SOURCE_PREFIX));
}

static void keep_first_fault(const struct policy_diagnostic *diagnostic, void *context)
{
    struct error *error = context;

    if (!diagnostic->is_warning && !*error->text)
        error_set(error, -EINVAL, "%s:%zu:%zu: %s", diagnostic->file, diagnostic->line,
                  diagnostic->column, diagnostic->message);
}

/* With no `built`, this only checks. */
static int build(const json_t *texts, const struct kube_choice *choice, struct kube_policy *built,
                 struct error *error)
{
    AUTO_FREE char *own = choice->policy ? xasprintf(SOURCE_PREFIX "%s", choice->policy) : NULL;
    AUTO_FREE char *above = choice->ceiling ? xasprintf(SOURCE_PREFIX "%s", choice->ceiling) : NULL;
    CLEANUP(policy_freep) struct policy *policy = NULL;
    const struct policy_sources sources = {
        .policies = (const char *[]){own},
        .policy_count = own != NULL,
        .ceilings = (const char *[]){above},
        .ceiling_count = above != NULL,
        .text_of = text_of,
        .texts = texts,
    };

    *error->text = '\0';
    if (policy_load_reporting(&sources, NULL, &(struct policy_reporter){keep_first_fault, error},
                              &policy) < 0)
        return -EINVAL;
    if (!built)
        return 0;
    built->packed = policy_pack(policy);
    built->digest = xstrdup(policy_digest(policy));
    if (own)
        strings_add(&built->sources.policies, own);
    if (above)
        strings_add(&built->sources.ceilings, above);
    return 0;
}

static int adopt(struct kube_library *library, const char *name, struct error *error)
{
    const char *home = library->configmaps->namespace;
    const json_t *configmap = kube_mirror_find(library->configmaps, home, name);
    json_t *text = json_object_get(json_object_get(configmap, "data"), DATA_KEY);

    if (!configmap)
        return error_set(error, -ENOENT, "there is no ConfigMap '%s' in the namespace %s", name,
                         home);
    if (!json_is_string(text))
        return error_set(error, -ENOENT, "the ConfigMap %s/%s has no key '" DATA_KEY "'", home,
                         name);
    if (strlen(json_string_value(text)) != json_string_length(text))
        return error_set(error, -EINVAL, "the ConfigMap %s/%s has a NUL; save it as UTF-8", home,
                         name);
    if (json_equal(text, json_object_get(library->texts, name)))
        return 0;

    AUTO_JSON json_t *candidate = json_pack("{s:O}", name, text);
    const int result = build(candidate, &(struct kube_choice){.policy = name}, NULL, error);

    if (result == 0)
        json_object_set(library->texts, name, text);
    return result;
}

int kube_library_check(struct kube_library *library, const char *name, struct error *error)
{
    if (json_text(library->faults, name))
        return error_set(error, -EINVAL, "%s", json_text(library->faults, name));

    const int result = adopt(library, name, error);
    if (result < 0)
        json_object_set_new(library->faults, name, text_to_json(error->text));
    return result;
}

static void mark_used(struct kube_library *library, const char *name)
{
    json_t *text = json_object_get(library->texts, name);

    if (text)
        json_object_set(library->used, name, text);
}

const struct kube_policy *kube_library_build(struct kube_library *library,
                                             const struct kube_choice *choice)
{
    AUTO_FREE char *key = xasprintf("%s/%s", choice->policy ? choice->policy : "",
                                    choice->ceiling ? choice->ceiling : "");
    struct error error;

    mark_used(library, choice->policy);
    mark_used(library, choice->ceiling);
    for (const struct kube_policy *known = library->built; known; known = known->next)
        if (strcmp(known->key, key) == 0)
            return known;

    AUTO_FREE struct kube_policy *built = xcalloc(1, sizeof(*built));

    if (build(library->texts, choice, built, &error) < 0)
        return NULL;
    built->key = TAKE_PTR(key);
    built->next = library->built;
    library->built = TAKE_PTR(built);
    return library->built;
}

static const char *origin_of(const struct strings *sources)
{
    const char *source = sources->count ? sources->items[0] : NULL;
    const size_t length = strlen(SOURCE_PREFIX);

    return source && strncmp(source, SOURCE_PREFIX, length) == 0 ? source + length : NULL;
}

struct kube_choice kube_library_origin(const struct sandbox_sources *sources)
{
    return (struct kube_choice){origin_of(&sources->policies), origin_of(&sources->ceilings)};
}

static void save(struct kube_library *library)
{
    AUTO_FREE char *text = json_dumps(library->texts, JSON_COMPACT);
    const int result = text ? file_replace(SAVED_TEXTS, text, strlen(text), 0600) : -ENOMEM;

    if (result < 0) {
        log_message("cannot write " SAVED_TEXTS ": %s", strerror(-result));
        unlink(SAVED_TEXTS); /* an older text may allow more */
        return;
    }
    json_decref(library->saved);
    library->saved = json_copy(library->texts);
}

void kube_library_end_round(struct kube_library *library, bool complete)
{
    if (complete) {
        json_object_clear(library->texts);
        json_object_update(library->texts, library->used);
    }
    if (!json_equal(library->texts, library->saved))
        save(library);
    json_object_clear(library->faults);
    free_policies(TAKE_PTR(library->built));
    json_object_clear(library->used);
}
