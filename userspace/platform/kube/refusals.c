#include "platform/kube/refusals.h"

#include <strings.h>

#include "base/alloc.h"
#include "base/strings.h"
#include "platform/kube/call.h"
#include "platform/kube/volume.h"
#include "platform/kube/wait.h"

#define REFUSE(error, ...) error_set(error, -EPERM, "egressctl cannot enforce " __VA_ARGS__)

/* Runtimes fold case by Unicode's rules, so only a list of the harmless ones is safe. */
static const char harmless_capabilities[] =
    "AUDIT_READ AUDIT_WRITE BLOCK_SUSPEND CHECKPOINT_RESTORE CHOWN DAC_OVERRIDE FOWNER FSETID "
    "IPC_LOCK IPC_OWNER KILL LEASE LINUX_IMMUTABLE MKNOD NET_BIND_SERVICE NET_BROADCAST NET_RAW "
    "SETFCAP SETGID SETPCAP SETUID SYSLOG SYS_CHROOT SYS_NICE SYS_PACCT SYS_PTRACE SYS_RESOURCE "
    "SYS_TTY_CONFIG WAKE_ALARM";

/* The node makes their connections, to a server that the pod's author names. */
static const char *const remote_volumes[] = {"nfs", "iscsi",     "cephfs",
                                             "rbd", "glusterfs", "gitRepo"};

static const struct {
    const char *field, *cause;
} host_namespaces[] = {
    {"hostNetwork", "it never reaches CNI"},
    {"hostPID", "it can reach the node's processes"},
    {"hostIPC", "it shares memory with the node's processes"},
};

static bool lists(const char *words, const char *word)
{
    for (size_t length; *words; words += length + (words[length] == ' ')) {
        length = strcspn(words, " ");
        if (length && length == strlen(word) && strncasecmp(words, word, length) == 0)
            return true;
    }
    return false;
}

static int check_capabilities(const json_t *container, bool may_route, struct error *error)
{
    const json_t *context = json_object_get(container, "securityContext"), *each;
    const char *name = json_text(container, "name") ?: "";
    size_t index;

    json_array_foreach(json_object_get(json_object_get(context, "capabilities"), "add"), index,
                       each) {
        const char *spelled = json_string_value(each) ?: "";
        const char *capability = strncasecmp(spelled, "CAP_", 4) == 0 ? spelled + 4 : spelled;
        const bool routes = strcasecmp(capability, "NET_ADMIN") == 0;

        if (routes && !may_route)
            return REFUSE(
                error,
                "the container %s, since with NET_ADMIN it can redirect allowed traffic: remove it, or for a mesh's init container label the namespace " KUBE_MESH
                "=true",
                name);
        if (!routes && !lists(harmless_capabilities, capability))
            return REFUSE(
                error,
                "the container %s, since with the capability %s it could leave its sandbox: remove it from capabilities.add",
                name, spelled);
    }
    return 0;
}

static bool names_host(const json_t *action)
{
    return *(json_text(json_object_get(action, "httpGet"), "host") ?: "") ||
           *(json_text(json_object_get(action, "tcpSocket"), "host") ?: "");
}

static bool sends_kubelet_out(const json_t *container)
{
    const json_t *hooks = json_object_get(container, "lifecycle");

    return names_host(json_object_get(container, "startupProbe")) ||
           names_host(json_object_get(container, "livenessProbe")) ||
           names_host(json_object_get(container, "readinessProbe")) ||
           names_host(json_object_get(hooks, "postStart")) ||
           names_host(json_object_get(hooks, "preStop"));
}

static int check_container(const json_t *pod, const json_t *container, bool may_route,
                           struct error *error)
{
    const json_t *context = json_object_get(container, "securityContext"), *mount;
    const char *name = json_text(container, "name") ?: "";
    size_t index;

    if (json_is_true(json_object_get(context, "privileged")))
        return REFUSE(
            error,
            "the privileged container %s, since it can leave its cgroup: remove 'privileged'",
            name);
    if (json_has_text(context, "procMount", "Unmasked"))
        return REFUSE(
            error,
            "the container %s, since an unmasked /proc exposes the node's kernel: remove procMount",
            name);
    if (sends_kubelet_out(container))
        return REFUSE(
            error,
            "the container %s, since the node would connect to the host of its probe or hook: remove 'host'",
            name);
    json_array_foreach(json_object_get(container, "volumeMounts"), index, mount)
        if (kube_has_wait_container(pod) && json_has_text(mount, "name", KUBE_VOLUME_NAME) &&
            !json_is_true(json_object_get(mount, "readOnly")))
            return REFUSE(error,
                          "a pod that can write to the volume '" KUBE_VOLUME_NAME
                          "': mount it with readOnly in the container %s",
                          name);
    return check_capabilities(container, may_route, error);
}

static int check_volume(const json_t *volume, struct error *error)
{
    const char *name = json_text(volume, "name") ?: "";

    if (json_object_get(volume, "hostPath"))
        return REFUSE(
            error,
            "a pod with the hostPath volume %s, since the node's files and sockets lead out of its sandbox: use a PersistentVolumeClaim",
            name);
    for (size_t i = 0; i < ARRAY_SIZE(remote_volumes); i++)
        if (json_object_get(volume, remote_volumes[i]))
            return REFUSE(
                error,
                "a pod with the volume %s, since the node would connect to its server for the pod: use a PersistentVolumeClaim",
                name);
    return 0;
}

int kube_refusals_check(const json_t *namespace, const json_t *pod, struct error *error)
{
    static const char *const kinds[] = {"initContainers", "containers", "ephemeralContainers"};
    const bool has_mesh = string_equal(kube_label(namespace, KUBE_MESH), "true");
    const json_t *spec = json_object_get(pod, "spec"), *each;
    size_t index;

    for (size_t i = 0; i < ARRAY_SIZE(host_namespaces); i++)
        if (json_is_true(json_object_get(spec, host_namespaces[i].field)))
            return REFUSE(error, "a %s pod, since %s: remove %s", host_namespaces[i].field,
                          host_namespaces[i].cause, host_namespaces[i].field);
    json_array_foreach(json_object_get(spec, "volumes"), index, each)
        if (check_volume(each, error) < 0)
            return -EPERM;
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        json_array_foreach(json_object_get(spec, kinds[i]), index, each) {
            const bool runs_to_end = i == 0 && !json_has_text(each, "restartPolicy", "Always");

            if (check_container(pod, each, has_mesh && runs_to_end, error) < 0)
                return -EPERM;
        }
    return 0;
}

const char *kube_runtime_class(const json_t *pod)
{
    const char *class = json_text(json_object_get(pod, "spec"), "runtimeClassName");

    return class && *class ? class : NULL;
}

int kube_runtime_fetch(const struct kube_api *api, const char *class, char **handler,
                       struct error *error)
{
    AUTO_FREE char *path = xasprintf("/apis/node.k8s.io/v1/runtimeclasses/%s", class);
    AUTO_JSON json_t *object = NULL;
    struct error cause = {"that is no valid name"};
    const int result =
        kube_is_name(class)
            ? kube_api_call(api, &(struct kube_request){.path = path}, &object, &cause)
            : -EINVAL;

    if (result < 0)
        return error_set(error, result, "egressctl cannot read the RuntimeClass %s: %s", class,
                         cause.text);
    *handler = xstrdup(json_text(object, "handler") ?: "");
    return 0;
}

int kube_runtime_check(const char *class, const char *handler, struct error *error)
{
    if (lists(getenv(KUBE_HANDLERS_VARIABLE) ?: "runc crun", handler))
        return 0;
    return REFUSE(
        error,
        "the RuntimeClass %s, since its handler %s may have a kernel of its own, as gVisor and Kata do: remove runtimeClassName, or if it uses the node's kernel add it to the chart's admission.runtimeHandlers",
        class, handler);
}

bool kube_has_wait_container(const json_t *pod)
{
    const json_t *containers = json_object_get(json_object_get(pod, "spec"), "initContainers");

    return json_has_text(json_array_get(containers, 0), "name", KUBE_WAIT_CONTAINER);
}
