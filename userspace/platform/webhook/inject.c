#include "platform/webhook/inject.h"

#include "base/alloc.h"
#include "platform/kube/call.h"
#include "platform/kube/refusals.h"
#include "platform/kube/volume.h"
#include "platform/kube/wait.h"
#include "platform/webhook/admission.h"

/* Not root, and within the 65,536 ids of a pod's user namespace. */
#define SPARE_USER 65532

#define TERMINATION_LOG "/dev/termination-log"
#define DEFAULT_CONTAINER "kubectl.kubernetes.io/default-container"

/* The member `key`, which is `empty` from now on unless it had that type. Takes `empty`. */
static json_t *ensure(json_t *object, const char *key, json_t *empty)
{
    json_t *member = json_object_get(object, key);

    if (member && json_typeof(member) == json_typeof(empty)) {
        json_decref(empty);
        return member;
    }
    return json_object_set_new(object, key, empty) == 0 ? empty : NULL;
}

/*
 * Those of the pod's first container. A pod is charged for the larger of an init container and the
 * sum of the others, so its totals and its QoS class stay as they were, and a LimitRange or a quota
 * that accepts that container accepts this one.
 */
static json_t *resources_like(const json_t *container)
{
    static const char *const kinds[] = {"requests", "limits"};
    static const char *const names[] = {"cpu", "memory", "ephemeral-storage"};
    json_t *resources = json_object();

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        for (size_t k = 0; k < ARRAY_SIZE(names); k++) {
            const json_t *amount = json_object_get(
                json_object_get(json_object_get(container, "resources"), kinds[i]), names[k]);

            if (amount)
                json_object_set_new(ensure(resources, kinds[i], json_object()), names[k],
                                    json_deep_copy(amount));
        }
    return resources;
}

/* The pod's own user suits any policy that limits a namespace to a range of them. */
static json_int_t user_like(const json_t *spec, const json_t *container)
{
    return json_number_at(json_object_get(container, "securityContext"), "runAsUser")
               ?: json_number_at(json_object_get(spec, "securityContext"), "runAsUser")
                  ?: SPARE_USER;
}

static json_t *wait_container(const json_t *spec, const char *image, bool always_pulls)
{
    const json_t *first = json_array_get(json_object_get(spec, "containers"), 0);
    json_t *security =
        json_pack("{s:I, s:b, s:b, s:b, s:{s:[s]}, s:{s:s}}", "runAsUser", user_like(spec, first),
                  "runAsNonRoot", true, "allowPrivilegeEscalation", false, "readOnlyRootFilesystem",
                  true, "capabilities", "drop", "ALL", "seccompProfile", "type", "RuntimeDefault");
    json_t *container = json_pack(
        "{s:s, s:s, s:s, s:[s], s:o, s:o, s:s, s:s}", "name", KUBE_WAIT_CONTAINER, "image", image,
        "imagePullPolicy", always_pulls ? "Always" : "IfNotPresent", "command", KUBE_WAIT_PROGRAM,
        "resources", resources_like(first), "securityContext", security, "terminationMessagePath",
        TERMINATION_LOG, "terminationMessagePolicy", "FallbackToLogsOnError");

    webhook_mount_volume(container);
    return container;
}

static void add_wait_container(json_t *spec, const char *image)
{
    json_t *containers = ensure(spec, "initContainers", json_array());
    bool always_pulls = false;

    for (size_t i = json_array_size(containers); i-- > 0;) {
        const json_t *each = json_array_get(containers, i);

        if (!json_has_text(each, "name", KUBE_WAIT_CONTAINER))
            continue;
        /* The API server's AlwaysPullImages sets this between our two turns, and insists on it. */
        always_pulls |= json_has_text(each, "imagePullPolicy", "Always");
        json_array_remove(containers, i);
    }
    json_array_insert_new(containers, 0, wait_container(spec, image, always_pulls));
}

static json_t *find_volume(const json_t *spec)
{
    json_t *volume;
    size_t index;

    json_array_foreach(json_object_get(spec, "volumes"), index, volume)
        if (json_has_text(volume, "name", KUBE_VOLUME_NAME))
            return volume;
    return NULL;
}

/* With an item, kubelet would write there what the pod's author says. */
static bool is_pod_volume(const json_t *volume)
{
    const json_t *source = json_object_get(volume, "downwardAPI");

    return json_is_object(source) && !json_array_size(json_object_get(source, "items"));
}

static void annotate(json_t *pod, const json_t *containers)
{
    json_t *annotations =
        ensure(ensure(pod, "metadata", json_object()), "annotations", json_object());
    const char *name = json_text(json_array_get(containers, 0), "name");

    json_object_set_new(annotations, KUBE_SELECTED, json_string("true"));

    /* Or `kubectl exec` and `logs` would start to print which container they chose. */
    if (name && json_array_size(containers) == 1 && !json_text(annotations, DEFAULT_CONTAINER))
        json_object_set_new(annotations, DEFAULT_CONTAINER, json_string(name));
}

int webhook_inject(json_t *pod, const char *image, struct error *error)
{
    json_t *spec = json_object_get(pod, "spec"), *volume = find_volume(spec);

    if (!json_is_object(spec))
        return error_set(error, -EINVAL, "the pod has no spec");
    if (json_has_text(json_object_get(spec, "os"), "name", "windows"))
        return error_set(
            error, -EPERM,
            "egressctl cannot enforce a Windows pod: use a namespace that has not opted in");
    if (volume && !is_pod_volume(volume))
        return error_set(error, -EPERM,
                         "egressctl needs the volume name '" KUBE_VOLUME_NAME
                         "' for itself: give yours another");
    if (!volume)
        json_array_append_new(ensure(spec, "volumes", json_array()),
                              json_pack("{s:s, s:{}}", "name", KUBE_VOLUME_NAME, "downwardAPI"));
    add_wait_container(spec, image);
    annotate(pod, json_object_get(spec, "containers"));
    return 0;
}

/* Without its tag and its digest. A colon before the last slash starts a registry's port. */
static char *repository_of(const char *image)
{
    char *repository = xasprintf("%.*s", (int)strcspn(image, "@"), image);

    *strchrnul(strrchr(repository, '/') ?: repository, ':') = '\0';
    return repository;
}

static bool is_own_image(const char *found, const char *image, const char *mirrors)
{
    AUTO_FREE char *repository = repository_of(found);
    AUTO_FREE char *own = repository_of(image);
    AUTO_FREE char *accepted = xasprintf(" %s %s ", own, mirrors ?: "");
    AUTO_FREE char *wanted = xasprintf(" %s ", repository);

    return *repository && !strchr(repository, ' ') && strstr(accepted, wanted);
}

static bool is_within(const char *path, const char *directory)
{
    const size_t length = strlen(directory);

    return strncmp(path, directory, length) == 0 &&
           (!path[length] || path[length] == '/' || directory[length - 1] == '/');
}

static bool overlaps(const char *path, const char *other)
{
    return is_within(path, other) || is_within(other, path);
}

static bool is_plain_path(const char *path)
{
    return path && *path == '/' && !strstr(path, "//") && !strstr(path, "/.") &&
           !overlaps(path, "/proc") && !overlaps(path, "/dev");
}

/*
 * Other webhooks mount tokens and certificates in every container. None may cover the program or
 * the pod volume, or lie within another, where a link could lead it there.
 */
static bool are_mounts_harmless(const json_t *mounts)
{
    AUTO_JSON json_t *model = json_object();
    const json_t *mount;
    bool has_volume = false;
    size_t index;

    webhook_mount_volume(model);
    json_array_foreach(mounts, index, mount) {
        const char *path = json_text(mount, "mountPath");

        if (json_equal(mount, json_array_get(json_object_get(model, "volumeMounts"), 0))) {
            has_volume = true;
            continue;
        }
        if (!is_plain_path(path) || overlaps(path, KUBE_WAIT_PROGRAM))
            return false;
        for (size_t i = 0; i < index; i++) {
            const char *other = json_text(json_array_get(mounts, i), "mountPath");

            /* In the image, /var/run is a link to /run. */
            if (overlaps(path, other) ||
                overlaps(path + (is_within(path, "/var/run") ? strlen("/var") : 0),
                         other + (is_within(other, "/var/run") ? strlen("/var") : 0)))
                return false;
        }
    }
    return has_volume;
}

/* The member with which it could run something else, or end too soon; else NULL. */
static const char *changed_member(const json_t *container)
{
    static const char *const forbidden[] = {"args",          "restartPolicy", "lifecycle",
                                            "livenessProbe", "startupProbe",  "readinessProbe",
                                            "volumeDevices"};
    AUTO_JSON json_t *command = json_pack("[s]", KUBE_WAIT_PROGRAM);

    for (size_t i = 0; i < ARRAY_SIZE(forbidden); i++)
        if (json_object_get(container, forbidden[i]))
            return forbidden[i];
    if (!json_equal(json_object_get(container, "command"), command))
        return "command";
    if (!json_has_text(container, "terminationMessagePath", TERMINATION_LOG))
        return "terminationMessagePath";
    return are_mounts_harmless(json_object_get(container, "volumeMounts")) ? NULL : "volumeMounts";
}

int webhook_inject_check(const json_t *pod, const char *image, const char *mirrors,
                         struct error *error)
{
    const json_t *spec = json_object_get(pod, "spec");
    const json_t *container = json_array_get(json_object_get(spec, "initContainers"), 0);
    const char *found = json_text(container, "image") ?: "";

    if (!kube_has_wait_container(pod) || !is_pod_volume(find_volume(spec)))
        return error_set(
            error, -EPERM,
            "egressctl cannot enforce a pod unless " KUBE_WAIT_CONTAINER
            " is its first init container and has its volume: keep other webhooks from undoing that");
    if (!is_own_image(found, image, mirrors))
        return error_set(
            error, -EPERM,
            "egressctl cannot enforce a pod whose " KUBE_WAIT_CONTAINER
            " has the image %s: if that repository mirrors %s, add it to the chart's admission.imageMirrors",
            found, image);

    const char *member = changed_member(container);
    return member ? error_set(error, -EPERM,
                              "egressctl cannot enforce a pod whose " KUBE_WAIT_CONTAINER
                              " has a changed '%s': keep other webhooks away from that container",
                              member)
                  : 0;
}
