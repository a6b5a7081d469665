#include "daemon/backend/namespace.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/netns.h"
#include "base/process.h"
#include "base/task.h"
#include "daemon/backend/netns_users.h"
#include "datapath/cgroup.h"
#include "datapath/netlink.h"
#include "datapath/routes.h"
#include "datapath/traffic_maps.h"

#define MAX_RESOLV_CONF_SIZE 65536

void namespace_init(struct namespace *namespace, struct backend *backend)
{
    *namespace = (struct namespace){.backend = backend, .fd = -1};
    veth_filters_open(&namespace->filters, backend->slot);
}

static pid_t member_of(const struct backend *backend)
{
    return backend->config->kind == KIND_POD ? cgroup_pod_process(backend->cgroup)
                                             : cgroup_any_process(backend->cgroup);
}

/*
 * The path that was given, else the namespace of a process in the cgroup, else the daemon's. For a
 * pod that would be a wrong guess, so there it is NULL.
 */
static char *path_of(const struct backend *backend)
{
    const uint64_t wanted = backend->placement->netns_inode;
    const char *given = backend->config->netns;

    if (backend->slot->pinned->host_network || (wanted && wanted == netns_inode(NETNS_OWN_PATH)))
        return xstrdup(NETNS_OWN_PATH);
    if (given && (!wanted || wanted == netns_inode(given)))
        return xstrdup(given);

    const pid_t member = member_of(backend);
    if (member)
        return xasprintf("/proc/%d/ns/net", member);
    return backend->config->kind == KIND_POD ? NULL : xstrdup(NETNS_OWN_PATH);
}

static bool is_expected(const struct backend *backend, int netns, uint64_t inode)
{
    const uint64_t wanted = backend->placement->netns_inode;

    if (wanted == NETNS_INODE_UNKNOWN)
        return backend->slot->pinned->host_network || veth_filters_lead_to(backend->slot, netns);
    return !wanted || wanted == inode;
}

/* Returns a descriptor. */
static int open_namespace(const struct backend *backend, struct stat *status, struct error *error)
{
    AUTO_FREE char *path = path_of(backend);
    if (!path)
        return error_set(error, -ENOENT, "no container of the pod is running");

    AUTO_CLOSE const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

    if (fd < 0 || fstat(fd, status) < 0)
        return error_errno(error, -errno, "cannot open the network namespace %s", path);
    if (ioctl(fd, NS_GET_NSTYPE) != CLONE_NEWNET)
        return error_set(error, -EINVAL, "%s is not a network namespace", path);
    if (!is_expected(backend, fd, status->st_ino))
        return error_set(error, -ENOENT, "its network namespace is gone");

    const int held = netns_reopen(fd);
    return held < 0 ? error_errno(error, held, "cannot enter the network namespace %s", path)
                    : held;
}

int namespace_find(struct namespace *namespace, struct error *error)
{
    const struct backend *backend = namespace->backend;
    struct stat status = {0};
    const int fd = OFF_LOOP(open_namespace(backend, &status, error));

    if (fd < 0)
        return fd;
    namespace->fd = fd;
    backend->placement->netns_inode = status.st_ino;
    backend->slot->pinned->host_network = status.st_ino == netns_inode(NETNS_OWN_PATH);
    return 0;
}

/* The workload controls this file, so no link leaves its root and nothing can block on a FIFO. */
static char *read_resolv_conf(int cgroup)
{
    AUTO_CLOSE const int file = process_open_path(cgroup_any_process(cgroup), "/etc/resolv.conf");
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", file);
    char *text = NULL;
    struct stat status;

    if (file >= 0 && fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0)
        file_read_at(AT_FDCWD, path, MAX_RESOLV_CONF_SIZE, &text, NULL);
    return text;
}

static void on_change(void *context)
{
    struct namespace *namespace = context;

    namespace->links_changed = true;
    backend_wake(namespace->backend);
}

static void update_filters(struct namespace *namespace)
{
    struct error error;

    namespace->links_changed = false;

    const bool has_failed =
        veth_filters_update(&namespace->filters, namespace->fd, true, &error) < 0;
    if (has_failed && !namespace->has_failed)
        log_message("%s: %s", namespace->backend->config->name, error.text);
    namespace->has_failed = has_failed;
}

static int follow(struct namespace *namespace, struct error *error)
{
    const struct backend *backend = namespace->backend;
    struct tables *tables = backend->slot->tables;
    int result = locals_follow(&tables->kernel, tasks_loop(), namespace->fd, backend->slot->ref.id,
                               tables->epoch, &namespace->addresses);

    if (result == 0)
        result = locals_notify(namespace->addresses, on_change, namespace);
    if (result == -E2BIG)
        return error_set(error, -ENOSPC, "the kernel's map of local addresses is full");
    if (result < 0)
        return error_errno(error, result, "cannot read the namespace's addresses");
    /* A running workload keeps its resolver, whatever becomes of a veth. */
    if (!backend->is_enforced)
        return veth_filters_update(&namespace->filters, namespace->fd, false, error);
    update_filters(namespace);
    return 0;
}

int namespace_join(struct namespace *namespace, struct error *error)
{
    struct backend *backend = namespace->backend;
    const struct sandbox_config *config = backend->config;
    int result = namespace->fd < 0 ? namespace_find(namespace, error) : 0;

    if (result == 0 && !backend->slot->pinned->host_network)
        result = follow(namespace, error);
    if (result < 0)
        return result;
    traffic_maps_set_netns(backend->slot, namespace->fd);

    AUTO_FREE char *own =
        config->search || config->owner ? NULL : OFF_LOOP(read_resolv_conf(backend->cgroup));
    /* The old port if it is free, since a client may hold a socket that is connected to it. */
    result = dns_listeners_open(&backend->slot->tables->kernel, namespace->fd,
                                backend->slot->pinned->dns_port, &backend->listeners, error);
    return result < 0 ? result : backend_serve(backend, config->search ?: own, error);
}

static void let_go(struct namespace *namespace)
{
    locals_close(TAKE_PTR(namespace->addresses));
    if (namespace->routes)
        mnl_socket_close(TAKE_PTR(namespace->routes));
    closep(&(const int){TAKE_FD(namespace->fd)});
    namespace->links_changed = namespace->has_failed = false;
}

void namespace_leave(struct namespace *namespace, bool keeps_loopback)
{
    backend_stop_serving(namespace->backend);
    veth_filters_leave(&namespace->filters, keeps_loopback);
    let_go(namespace);
}

void namespace_close(struct namespace *namespace, bool at_once)
{
    backend_stop_serving(namespace->backend);
    veth_filters_close(&namespace->filters, at_once);
    let_go(namespace);
}

/* The kernel is asked each time, so a route counts from the moment that it comes or goes. */
bool namespace_reaches_dns(struct namespace *namespace, const struct dns_servers *servers)
{
    if (namespace->backend->slot->pinned->host_network)
        return true;
    if (namespace->fd < 0)
        return false;
    namespace->routes = namespace->routes ?: netlink_open(namespace->fd, NETLINK_ROUTE, 0);
    return namespace->routes && routes_reach_dns(namespace->routes, servers);
}

static bool is_in_reach(const struct backend *backend)
{
    const uint64_t inode = backend->placement->netns_inode;

    if (backend->config->netns && netns_inode(backend->config->netns) == inode)
        return true;

    const pid_t any = cgroup_any_process(backend->cgroup);

    /* The first is nearly always right, and spares a look at every process each second. */
    return any && (inode == NETNS_INODE_UNKNOWN || netns_of_process(any) == inode ||
                   netns_of_process(member_of(backend)) == inode);
}

/*
 * The daemon's descriptor and listeners would keep a namespace and its veth alive for good. So it
 * lets go of one that nothing else uses, and joins it again if the workload turns up there.
 */
static void check_users(struct namespace *namespace, uint64_t since_ns)
{
    const struct backend *backend = namespace->backend;
    const bool in_reach = is_in_reach(backend);
    struct error error;

    if (namespace->fd >= 0 && !in_reach &&
        !netns_has_users(backend->placement->netns_inode, since_ns)) {
        /* It may have a user that we cannot see, so its filters stay for as long as it does. */
        namespace_leave(namespace, true);
        log_message("%s: its network namespace is gone; the cgroup stays enforced",
                    backend->config->name);
    } else if (namespace->fd < 0 && in_reach && namespace_find(namespace, &error) == 0 &&
               namespace_join(namespace, &error) < 0) {
        log_message("%s: lookups will fail: %s", backend->config->name, error.text);
    } else if (namespace->fd < 0) {
        /* The kernel takes its time to remove a dead namespace's veths. */
        veth_filters_collect_later(backend->slot->tables);
    }
}

void namespace_tend(struct namespace *namespace)
{
    if (namespace->links_changed || namespace->has_failed)
        update_filters(namespace);
    if (namespace->check_wanted_ns)
        check_users(namespace, TAKE(namespace->check_wanted_ns, 0));
}
