#include "platform/kube/gate.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/netns.h"
#include "datapath/cgroup.h"
#include "platform/kube/refusals.h"
#include "platform/kube/volume.h"
#include "platform/kube/wait.h"

/* What was known stands if the API server does not answer. Null marks a class that is unknown. */
static int learn_handler(struct kube_node *node, const char *class, struct error *error)
{
    AUTO_FREE char *handler = NULL;
    const int result = kube_runtime_fetch(node->pods.api, class, &handler, error);

    node->handlers = node->handlers ?: json_object();
    if (result < 0 && json_text(node->handlers, class))
        return 0;
    json_object_set_new(node->handlers, class, result < 0 ? json_null() : json_string(handler));
    return result;
}

static int check_known(const struct kube_node *node, const json_t *namespace, const json_t *pod,
                       struct error *error)
{
    const char *class = kube_runtime_class(pod);
    const char *handler = class ? json_text(node->handlers, class) : NULL;

    return kube_refusals_check(namespace, pod, error)
               ?: (handler ? kube_runtime_check(class, handler, error) : 0);
}

int kube_gate_check(struct kube_node *node, const json_t *namespace, const json_t *pod,
                    struct error *error)
{
    const char *class = kube_runtime_class(pod);
    const int result = class ? learn_handler(node, class, error) : 0;

    return result < 0 ? result : check_known(node, namespace, pod, error);
}

int kube_gate_check_running(struct kube_node *node, const json_t *namespace, const json_t *pod,
                            struct error *error)
{
    const char *class = kube_runtime_class(pod);

    if (class && !json_object_get(node->handlers, class))
        learn_handler(node, class, error);
    return check_known(node, namespace, pod, error);
}

static int cookie_of(const char *netns, struct kube_wait_cookie *cookie)
{
    AUTO_CLOSE const int fd = open(netns, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    AUTO_CLOSE const int inside = fd < 0 ? -errno : netns_socket(fd, AF_UNIX, SOCK_DGRAM, 0);

    return inside < 0 ? inside : kube_wait_cookie(inside, cookie);
}

int kube_gate_open(struct kube_node *node, const json_t *pod, const char *netns,
                   struct error *error)
{
    struct kube_wait_cookie cookie;

    if (!kube_has_wait_container(pod))
        return 0;

    AUTO_CLOSE const int volume = kube_volume_open(kube_meta(pod, "uid"), error);
    if (volume < 0)
        return volume;

    const int result = cookie_of(netns, &cookie);
    if (result < 0)
        return error_errno(error, result, "cannot enter the network namespace %s", netns);
    return kube_inspection_start(node, pod, volume, error) ?: kube_supply_pod(node, pod, error)
               ?: kube_volume_write(volume, KUBE_WAIT_FILE, cookie.text, strlen(cookie.text),
                                    error);
}

static bool runs_another(const json_t *pod, const char *statuses)
{
    const json_t *each;
    size_t index;

    json_array_foreach(json_object_get(json_object_get(pod, "status"), statuses), index, each)
        if (json_object_get(json_object_get(each, "state"), "running") &&
            !json_has_text(each, "name", KUBE_WAIT_CONTAINER))
            return true;
    return false;
}

bool kube_gate_is_closed(const json_t *pod)
{
    return kube_has_wait_container(pod) && !runs_another(pod, "initContainerStatuses") &&
           !runs_another(pod, "containerStatuses");
}

bool kube_gate_is_bypassed(const json_t *pod)
{
    return runs_another(pod, "ephemeralContainerStatuses");
}

bool kube_gate_is_ahead(const json_t *pod)
{
    const json_t *statuses =
        json_object_get(json_object_get(pod, "status"), "initContainerStatuses");
    const json_t *state = json_object_get(json_array_get(statuses, 0), "state");

    return kube_gate_is_closed(pod) && !kube_gate_is_bypassed(pod) &&
           !json_object_get(state, "running") && !json_object_get(state, "terminated");
}

struct census {
    uint64_t node_inode, pod_inode;
    char *path;
};

/* Stops at a second namespace. A runtime's own helpers are in the node's, and do not count. */
static int count_namespaces(int cgroup, void *context)
{
    struct census *census = context;
    AUTO_FREE char *pids = NULL;

    if (file_read_at(cgroup, "cgroup.procs", SIZE_MAX, &pids, NULL) < 0)
        return 0;
    for (char *rest = pids, *pid; (pid = strsep(&rest, "\n")) && *pid;) {
        AUTO_FREE char *path = xasprintf("/proc/%s/ns/net", pid);
        const uint64_t inode = netns_inode(path);

        if (!inode || inode == census->node_inode || inode == census->pod_inode)
            continue;
        if (census->pod_inode)
            return -EEXIST;
        census->pod_inode = inode;
        census->path = TAKE_PTR(path);
    }
    return 0;
}

/*
 * A process can make a namespace of its own, and must not draw the sandbox there. The pod's pause
 * container stays behind, so the pod then has two.
 */
static char *only_namespace(const char *path)
{
    struct census census = {.node_inode = netns_inode(NETNS_OWN_PATH)};
    struct error error;
    AUTO_CLOSE const int cgroup = cgroup_open(path, &error);

    if (cgroup >= 0 && cgroup_walk(cgroup, count_namespaces, &census) != 0)
        free(TAKE_PTR(census.path));
    return census.path;
}

char *kube_gate_waiting_in(const json_t *pod, const char *cgroup)
{
    AUTO_FREE char *netns = only_namespace(cgroup);
    struct kube_wait_cookie cookie;
    struct error error;

    if (!netns || cookie_of(netns, &cookie) < 0)
        return NULL;

    AUTO_CLOSE const int volume = kube_volume_open(kube_meta(pod, "uid"), &error);
    return volume >= 0 &&
                   kube_volume_holds(volume, KUBE_WAIT_FILE, cookie.text, strlen(cookie.text))
               ? NULL
               : TAKE_PTR(netns);
}
