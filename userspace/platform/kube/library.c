#include "platform/kube/library.h"

#include <uthash.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "policy/secrets.h"

/* With a slow API server, the mirror's copies stand for what has not been fetched by then. */
#define FETCH_PATIENCE_NS (4 * NS_PER_SECOND)

struct kube_known {
    char *name;
    struct kube_reading reading;
    UT_hash_handle hh;
};

struct kube_built {
    struct kube_policy policy;
    json_t *bundles; /* what it was made from */
    bool is_used;    /* since the last complete round */
    struct kube_built *next;
};

/*
 * The file is {NAME: {USED: INDEX, ...}, ..., "": [TEXT, ...]}, since many bundles share a text.
 * One from before policies could use one another is {NAME: TEXT, ...}.
 */
static json_t *load_bundles(const char *file)
{
    AUTO_JSON json_t *saved = file ? json_load_file(file, 0, NULL) : NULL;
    const json_t *texts = json_object_get(saved, "");
    json_t *bundles = json_object(), *stored, *index;
    const char *name, *used;

    json_object_foreach(saved, name, stored) {
        AUTO_JSON json_t *bundle = json_object();

        if (json_is_string(stored))
            json_object_set(bundle, name, stored);
        json_object_foreach(stored, used, index)
            if (json_is_integer(index))
                json_object_set(bundle, used,
                                json_array_get(texts, (size_t)json_integer_value(index)));
        if (json_text(bundle, name))
            json_object_set(bundles, name, bundle);
    }
    return bundles;
}

static json_t *index_of(json_t *texts, json_t *text)
{
    size_t index = 0;

    while (index < json_array_size(texts) && !json_equal(json_array_get(texts, index), text))
        index++;
    if (index == json_array_size(texts))
        json_array_append(texts, text);
    return json_integer((json_int_t)index);
}

static void save_bundles(struct kube_library *library)
{
    AUTO_JSON json_t *saved = json_pack("{s:[]}", "");
    const char *name, *used;
    json_t *bundle, *text;

    json_object_foreach(library->bundles, name, bundle) {
        json_t *stored = json_object();

        json_object_foreach(bundle, used, text)
            json_object_set_new(stored, used, index_of(json_object_get(saved, ""), text));
        json_object_set_new(saved, name, stored);
    }

    AUTO_FREE char *data = json_dumps(saved, JSON_COMPACT);
    const int result = data ? file_replace(library->file, data, strlen(data), 0600) : -ENOMEM;

    json_decref(TAKE(library->saved, result < 0 ? NULL : json_copy(library->bundles)));
    if (result < 0) {
        log_message("cannot write %s: %s", library->file, strerror(-result));
        unlink(library->file); /* an older text may allow more */
    }
}

void kube_library_open(struct kube_library *library, struct kube_mirror *configmaps,
                       const char *file)
{
    *library = (struct kube_library){
        .configmaps = configmaps,
        .file = file,
        .bundles = load_bundles(file),
        .used = json_object(),
    };
    library->saved = json_copy(library->bundles);
}

/* Forgets the readings of ConfigMaps that are gone, or all. */
static void forget_readings(struct kube_library *library, bool all)
{
    const struct kube_mirror *configmaps = library->configmaps;
    struct kube_known *known = library->known;

    HASH_CLEAR(hh, library->known);
    while (known) {
        struct kube_known *each = TAKE(known, known->hh.next);

        if (!all && kube_mirror_find(configmaps, configmaps->namespace, each->name)) {
            HASH_ADD_KEYPTR(hh, library->known, each->name, strlen(each->name), each);
            continue;
        }
        kube_reading_clear(&each->reading);
        free(each->name);
        free(each);
    }
}

/* Forgets the policies that have not been asked for since the last call, or all. */
static void forget_policies(struct kube_library *library, bool all)
{
    for (struct kube_built **place = &library->built; *place;) {
        if (TAKE((*place)->is_used, false) && !all) {
            place = &(*place)->next;
            continue;
        }

        AUTO_FREE struct kube_built *built = TAKE(*place, (*place)->next);

        free(built->policy.packed);
        free(built->policy.digest);
        free(built->policy.fault);
        fields_clear(sandbox_sources_fields, &built->policy.sources);
        json_decref(built->bundles);
    }
}

void kube_library_close(struct kube_library *library)
{
    forget_readings(library, true);
    forget_policies(library, true);
    json_decref(library->bundles);
    json_decref(library->saved);
    json_decref(library->used);
}

const struct kube_reading *kube_library_read(struct kube_library *library, const char *name)
{
    struct kube_known *known;

    HASH_FIND_STR(library->known, name, known);
    if (!known) {
        known = xcalloc(1, sizeof(*known));
        known->name = xstrdup(name);
        HASH_ADD_KEYPTR(hh, library->known, known->name, strlen(name), known);
    }
    if (!kube_reading_is_current(&known->reading, library->configmaps)) {
        kube_reading_clear(&known->reading);
        kube_reading_make(&known->reading, library->configmaps, name);
        library->compilations += json_text(known->reading.bundle, name) != NULL;
    }
    return &known->reading;
}

int kube_library_check(struct kube_library *library, const char *name, struct error *error)
{
    const struct kube_reading *reading = kube_library_read(library, name);

    if (reading->fault)
        return error_set(error, -EINVAL, "%s", reading->fault);
    json_object_set(library->bundles, name, reading->bundle);
    return 0;
}

/* The daemon would refuse the whole, and with it a ceiling that no longer permits a secret. */
static bool drop_unfit_secrets(struct policy **policy, struct error *error)
{
    CLEANUP(strings_clear) struct strings unfit = {0};
    struct policy_secret secrets[POLICY_MAX_SECRETS];

    for (size_t i = policy_list_secrets(*policy, secrets); i-- > 0;)
        if (!secrets[i].is_optional &&
            policy_check_secret_ceiling(*policy, secrets[i].name, error) < 0)
            strings_add(&unfit, secrets[i].name);
    if (unfit.count)
        policy_free(TAKE(*policy, policy_without_secrets(*policy, &unfit)));
    return unfit.count;
}

static struct kube_built *compile(json_t *bundles, const struct kube_choice *choice)
{
    CLEANUP(policy_freep) struct policy *policy = NULL;
    struct kube_built *built = xcalloc(1, sizeof(*built));
    struct error error;

    built->bundles = json_incref(bundles);
    if (kube_bundle_load(bundles, choice, &policy, &error) < 0 ||
        drop_unfit_secrets(&policy, &error))
        built->policy.fault = xstrdup(error.text);
    built->policy.packed = policy ? policy_pack(policy) : NULL;
    built->policy.digest = policy ? xstrdup(policy_digest(policy)) : NULL;
    if (choice->policy)
        strings_addf(&built->policy.sources.policies, KUBE_SOURCE_PREFIX "%s", choice->policy);
    if (choice->ceiling)
        strings_addf(&built->policy.sources.ceilings, KUBE_SOURCE_PREFIX "%s", choice->ceiling);
    return built;
}

/* Returns false if there is no valid bundle of that name. */
static bool take_bundle(struct kube_library *library, const char *name, json_t *bundles)
{
    json_t *bundle = json_object_get(library->bundles, name);

    if (bundle) {
        json_object_set(library->used, name, bundle);
        json_object_set(bundles, name, bundle);
    }
    return bundle || !name;
}

static bool is_built_from(const struct kube_built *built, const json_t *bundles,
                          const struct kube_choice *choice)
{
    const struct kube_choice origin = kube_library_origin(&built->policy.sources);

    return string_equal(origin.policy, choice->policy) &&
           string_equal(origin.ceiling, choice->ceiling) && json_equal(built->bundles, bundles);
}

static const struct kube_policy *find_or_compile(struct kube_library *library,
                                                 const struct kube_choice *choice)
{
    AUTO_JSON json_t *bundles = json_object();
    const bool has_policy = take_bundle(library, choice->policy, bundles);
    struct kube_built *built = library->built;

    if (!take_bundle(library, choice->ceiling, bundles) || !has_policy)
        return NULL;
    while (built && !is_built_from(built, bundles, choice))
        built = built->next;
    if (!built) {
        library->compilations++;
        built = compile(bundles, choice);
        LL_PREPEND(library->built, built);
    }
    built->is_used = true;
    return &built->policy;
}

const struct kube_policy *kube_library_build(struct kube_library *library,
                                             const struct kube_choice *choice)
{
    const struct kube_policy *policy = find_or_compile(library, choice);

    return policy && policy->packed ? policy : NULL;
}

const char *kube_library_misfit(struct kube_library *library, const struct kube_choice *choice)
{
    const struct kube_policy *policy = find_or_compile(library, choice);

    return policy ? policy->fault : "the last valid text of its policy is not on this node";
}

static const char *find_unfetched(const json_t *bundle, const json_t *fetched)
{
    const char *name;
    json_t *text;

    json_object_foreach((json_t *)bundle, name, text)
        if (!json_object_get(fetched, name))
            return name;
    return NULL;
}

/* A fresh text may use others than the copy did, so each is followed by a new look. */
static int check_fresh(struct kube_library *library, const char *name, json_t *fetched,
                       uint64_t until_ns, struct error *error)
{
    struct kube_mirror *configmaps = library->configmaps;

    if (!name)
        return 0;
    for (const char *next = name; next && configmaps->api && clock_ns(CLOCK_MONOTONIC) < until_ns;
         next = find_unfetched(kube_library_read(library, name)->bundle, fetched)) {
        if (!json_object_get(fetched, next))
            kube_mirror_fetch(configmaps, configmaps->namespace, next);
        json_object_set_new_nocheck(fetched, next, json_true());
    }
    return kube_library_check(library, name, error);
}

int kube_library_admit(struct kube_library *library, const struct kube_choice *choice,
                       const struct kube_policy **policy, struct error *error)
{
    AUTO_JSON json_t *fetched = json_object();
    const uint64_t until_ns = clock_ns(CLOCK_MONOTONIC) + FETCH_PATIENCE_NS;
    const int result = check_fresh(library, choice->ceiling, fetched, until_ns, error)
                           ?: check_fresh(library, choice->policy, fetched, until_ns, error);

    if (result < 0)
        return result;

    const char *misfit = kube_library_misfit(library, choice);
    if (misfit)
        return error_set(error, -EINVAL, "%s", misfit);
    *policy = kube_library_build(library, choice);
    return 0;
}

static const char *origin_of(const struct strings *sources)
{
    const char *source = sources->count ? sources->items[0] : NULL;
    const size_t length = strlen(KUBE_SOURCE_PREFIX);

    return source && strncmp(source, KUBE_SOURCE_PREFIX, length) == 0 ? source + length : NULL;
}

struct kube_choice kube_library_origin(const struct sandbox_sources *sources)
{
    return (struct kube_choice){origin_of(&sources->policies), origin_of(&sources->ceilings)};
}

void kube_library_end_round(struct kube_library *library, bool complete)
{
    if (complete) {
        json_decref(TAKE(library->bundles, library->used));
        library->used = json_object();
        forget_readings(library, false);
        forget_policies(library, false);
    }
    if (library->file && !json_equal(library->bundles, library->saved))
        save_bundles(library);
}
