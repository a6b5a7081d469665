#include "platform/webhook/trust.h"

#include <sha2.h>

#include "base/alloc.h"
#include "base/path.h"
#include "platform/kube/secrets.h"
#include "platform/kube/volume.h"
#include "platform/trust/trust.h"
#include "platform/trust/variables.h"
#include "platform/webhook/variables.h"

/* Where a container has its own part of the volume. */
#define DIRECTORY "/.egressctl-trust"
#define VOLUME_SIZE "64Mi"

#define PREPARER_PREFIX "egressctl-trust-"
#define MAX_NAME_LENGTH 63

static json_t *array_in(json_t *object, const char *key)
{
    if (!json_is_array(json_object_get(object, key)))
        json_object_set_new(object, key, json_array());
    return json_object_get(object, key);
}

/* A preparer has the volume too. */
static bool is_prepared(const json_t *container)
{
    const json_t *mount;
    size_t index;

    json_array_foreach(json_object_get(container, "volumeMounts"), index, mount)
        if (json_has_text(mount, "name", KUBE_TRUST_VOLUME))
            return true;
    return false;
}

static bool mounts_own_store(const json_t *container)
{
    const json_t *mount;
    size_t index;

    json_array_foreach(json_object_get(container, "volumeMounts"), index, mount) {
        const char *given = json_text(mount, "mountPath") ?: "";
        AUTO_FREE char *path = xasprintf("/%s", given + strspn(given, "/"));

        for (char *last = path + strlen(path) - 1; last > path && *last == '/'; last--)
            *last = '\0';
        if (path_is_within(TRUST_SYSTEM_DIRECTORY, path))
            return true;
    }
    return false;
}

static void add_mount(json_t *container, const char *part, const char *path, bool is_read_only)
{
    json_array_append_new(array_in(container, "volumeMounts"),
                          json_pack("{s:s, s:s, s:s, s:b}", "name", KUBE_TRUST_VOLUME, "subPath",
                                    part, "mountPath", path, "readOnly", is_read_only));
}

static json_t *preparer_name(const char *name)
{
    char digest[SHA256_DIGEST_STRING_LENGTH];

    if (strlen(PREPARER_PREFIX) + strlen(name) <= MAX_NAME_LENGTH)
        return json_sprintf(PREPARER_PREFIX "%s", name);
    return json_sprintf(PREPARER_PREFIX "%.38s-%.8s", name,
                        SHA256Data((const uint8_t *)name, strlen(name), digest));
}

/* With the same amounts, the pod's class and its charge to a quota stay. It needs no device. */
static json_t *preparer_resources(const json_t *container)
{
    static const char *const kinds[] = {"requests", "limits"};
    json_t *resources = json_object();

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        const json_t *own = json_object_get(json_object_get(container, "resources"), kinds[i]);

        json_object_set_new(resources, kinds[i],
                            json_pack("{s:O*, s:O*, s:O*}", "cpu", json_object_get(own, "cpu"),
                                      "memory", json_object_get(own, "memory"), "ephemeral-storage",
                                      json_object_get(own, "ephemeral-storage")));
    }
    return resources;
}

static json_t *make_preparer(const json_t *container, const char *name)
{
    static const char *const shared[] = {"image",   "imagePullPolicy", "workingDir",     "env",
                                         "envFrom", "volumeMounts",    "securityContext"};
    json_t *preparer = json_pack(
        "{s:o, s:[s, s, s], s:o, s:s}", "name", preparer_name(name), "command",
        KUBE_VOLUME_PATH "/" KUBE_TRUST_PROGRAM, KUBE_VOLUME_PATH, DIRECTORY, "resources",
        preparer_resources(container), "terminationMessagePolicy", "FallbackToLogsOnError");

    for (size_t i = 0; i < ARRAY_SIZE(shared); i++)
        json_object_set_new(preparer, shared[i],
                            json_deep_copy(json_object_get(container, shared[i])));
    json_object_del(json_object_get(json_object_get(preparer, "securityContext"), "capabilities"),
                    "add");
    webhook_mount_volume(preparer);
    add_mount(preparer, name, DIRECTORY, false);
    return preparer;
}

static void point_variables(json_t *container)
{
    CLEANUP(strings_clear) struct strings environment = {0};
    struct trust_variable variable;

    for (size_t index = 0; trust_variable_next(&(struct strings){0}, &index, &variable);)
        if (*variable.file || webhook_variable(container, variable.name))
            strings_addf(&environment, "%s=" DIRECTORY "/" TRUST_OWN_FILE, variable.name,
                         variable.name);
    webhook_set_variables(container, &environment);
}

/* The store is a whole directory, in which update-ca-certificates can still replace files. */
static void use_prepared(json_t *container, const char *name)
{
    AUTO_FREE char *copy = xasprintf("%s/" TRUST_SYSTEM_COPY, name);
    const json_t *context = json_object_get(container, "securityContext");

    point_variables(container);
    if (!mounts_own_store(container))
        add_mount(container, copy, TRUST_SYSTEM_DIRECTORY,
                  json_is_true(json_object_get(context, "readOnlyRootFilesystem")));
    add_mount(container, name, DIRECTORY, true);
}

/* The end, for a container that is not in the list. */
static size_t position_of(const json_t *list, const json_t *container)
{
    size_t index = 0;

    while (index < json_array_size(list) && json_array_get(list, index) != container)
        index++;
    return index;
}

void webhook_trust(const struct webhook_admission *admission)
{
    json_t *spec = json_object_get(admission->pod, "spec"), *container;
    json_t *first = array_in(spec, "initContainers");
    size_t index;

    if (!kube_pod_trusts(admission->pod))
        json_array_append_new(array_in(spec, "volumes"),
                              json_pack("{s:s, s:{s:s, s:s}}", "name", KUBE_TRUST_VOLUME,
                                        "emptyDir", "medium", "Memory", "sizeLimit", VOLUME_SIZE));
    json_array_foreach(admission->containers, index, container) {
        const char *name = json_text(container, "name") ?: "";

        if (is_prepared(container))
            continue;
        /* As late as it can be, since an earlier init container may write what a variable names. */
        json_array_insert_new(first, position_of(first, container), make_preparer(container, name));
        use_prepared(container, name);
    }
}

void webhook_trust_ephemeral(const struct webhook_admission *admission)
{
    json_t *container;
    size_t index;

    json_array_foreach(admission->containers, index, container) {
        CLEANUP(strings_clear) struct strings environment = {0};
        struct trust_variable variable;

        for (size_t k = 0; trust_variable_next(&(struct strings){0}, &k, &variable);)
            if (*variable.file && !webhook_variable(container, variable.name))
                strings_addf(&environment, "%s=" KUBE_VOLUME_PATH "/%s", variable.name,
                             variable.file);
        webhook_set_variables(container, &environment);
        webhook_mount_volume(container);
        if (environment.count)
            json_array_append_new(
                admission->warnings,
                json_string("an ephemeral container's variables name the public "
                            "authorities and the sandbox's, and not its image's"));
    }
}
