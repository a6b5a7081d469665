#include "sandbox/enforcement/network.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <linux/nsfs.h>
#include <linux/openat2.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/netns.h"
#include "datapath/cgroup.h"
#include "sandbox/controls/approvals.h"
#include "sandbox/controls/halt.h"
#include "sandbox/enforcement/guards.h"
#include "sandbox/enforcement/tenancy.h"
#include "sandbox/intake/decisions.h"
#include "sandbox/maps/addresses.h"

#define OWN_NETNS "/proc/self/ns/net"
#define MAX_RESOLV_CONF_SIZE 65536

/* The path that was given, else the namespace of a process in the cgroup, else the daemon's. */
static char *netns_path(const struct sandbox *sandbox)
{
    const uint64_t wanted = sandbox->network.netns_inode;

    if (sandbox->slot->host_network || (wanted && wanted == netns_inode(OWN_NETNS)))
        return xstrdup(OWN_NETNS);
    if (sandbox->spec.netns && (!wanted || wanted == netns_inode(sandbox->spec.netns)))
        return xstrdup(sandbox->spec.netns);

    const pid_t member = cgroup_any_process(sandbox->cgroup);
    return member ? xasprintf("/proc/%d/ns/net", member) : xstrdup(OWN_NETNS);
}

static bool is_expected(const struct sandbox *sandbox, int netns, uint64_t inode)
{
    const uint64_t wanted = sandbox->network.netns_inode;

    if (wanted == NETNS_INODE_UNKNOWN)
        return sandbox->slot->host_network || guards_lead_to(sandbox, netns);
    return !wanted || wanted == inode;
}

int network_find(struct sandbox *sandbox, struct error *error)
{
    struct sandbox_network *network = &sandbox->network;
    AUTO_FREE char *path = netns_path(sandbox);
    AUTO_CLOSE const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(error, -errno, "cannot open the network namespace %s", path);
    if (ioctl(fd, NS_GET_NSTYPE) != CLONE_NEWNET)
        return error_set(error, -EINVAL, "%s is not a network namespace", path);
    if (!is_expected(sandbox, fd, status.st_ino))
        return error_set(error, -ENOENT, "its network namespace is gone");

    const int held = netns_reopen(fd);
    if (held < 0)
        return error_errno(error, held, "cannot enter the network namespace %s", path);
    network->netns_inode = status.st_ino;
    network->netns = held;
    sandbox->slot->host_network = status.st_ino == netns_inode(OWN_NETNS);
    return 0;
}

/* The mark makes a listener this sandbox's own, and closes it to every other. */
static int mark_listeners(const struct sandbox *sandbox)
{
    const struct socket_state mark = {.sandbox = sandbox->ref.id, .role = ROLE_RESOLVER};

    for (size_t i = 0; i < DNS_LISTENER_COUNT; i++) {
        const int fd = sandbox->network.listeners.fds[i];

        if (fd >= 0 &&
            bpf_map_update_elem(sandbox->all->kernel.maps[MAP_SOCKETS], &fd, &mark, BPF_ANY) < 0)
            return -errno;
    }
    return 0;
}

static bool owner_is_host(void *context, const struct address *address)
{
    return sandbox_is_host_address(context, address);
}

static int owner_learn(void *context, const char *name, const struct address *address, uint32_t ttl)
{
    return addresses_learn(context, name, address, ttl);
}

static void owner_report(void *context, struct record *record, size_t rule)
{
    decisions_report_lookup(context, record, rule);
}

static enum neighbourhood find_neighbours(void *context, const char *name,
                                          struct dns_neighbours *found)
{
    const struct sandbox *sandbox = context;
    const struct sandbox_observer *observer = sandbox->all->observer;

    return observer ? observer->find_neighbours(observer->context, sandbox, name, found)
                    : NEIGHBOURHOOD_NONE;
}

static struct lookups_limits owner_limits(void *context)
{
    const struct sandbox *sandbox = context;

    return (struct lookups_limits){halt_reason(sandbox),
                                   __atomic_load_n(&sandbox->slot->zone, __ATOMIC_RELAXED)};
}

static struct lookups_request owner_ask(void *context, const char *name, size_t rule)
{
    return approvals_raise(context, name, rule);
}

int network_serve_lookups(struct sandbox *sandbox, struct error *error)
{
    struct sandbox_network *network = &sandbox->network;
    const struct lookups_owner owner = {.context = sandbox,
                                        .is_host = owner_is_host,
                                        .learn = owner_learn,
                                        .report = owner_report,
                                        .limits = owner_limits,
                                        .ask = owner_ask};

    int result = mark_listeners(sandbox);
    if (result < 0)
        error_errno(error, result, "cannot mark the resolver's sockets");
    else
        result = lookups_open(sandbox->all->resolver, &owner, &network->listeners,
                              &sandbox->spec.resolver, &network->lookups, error);
    if (result < 0) {
        dns_listeners_close(&network->listeners);
        return result;
    }
    lookups_set_directory(network->lookups, find_neighbours);
    sandbox->slot->dns_port = network->listeners.port;
    if (sandbox->ruleset)
        lookups_set_policy(network->lookups, sandbox->ruleset->policy, sandbox->spec.audit);
    return 0;
}

/* The workload controls this file, so no link leaves its root and nothing here can block on a FIFO.
 */
static void read_search_domains(const struct sandbox *sandbox)
{
    const struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                                 .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    const pid_t member = sandbox->spec.owner ? 0 : cgroup_any_process(sandbox->cgroup);

    if (json_text(sandbox->spec.json, "search"))
        lookups_set_search(sandbox->network.lookups, json_text(sandbox->spec.json, "search"));
    if (!member || json_text(sandbox->spec.json, "search"))
        return;

    AUTO_FREE char *root_path = xasprintf("/proc/%d/root", member);
    AUTO_CLOSE const int root = open(root_path, O_PATH | O_CLOEXEC);
    AUTO_CLOSE const int file =
        (int)syscall(SYS_openat2, root, "etc/resolv.conf", &how, sizeof(how));
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", file);
    AUTO_FREE char *text = NULL;
    struct stat status;

    if (file >= 0 && fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0 &&
        file_read_at(AT_FDCWD, path, MAX_RESOLV_CONF_SIZE, &text, NULL) == 0)
        lookups_set_search(sandbox->network.lookups, text);
}

static void on_network_change(void *context)
{
    struct sandbox *sandbox = context;
    struct error error;

    if (guards_update(sandbox, &error) < 0)
        log_message("%s: %s", sandbox->spec.name, error.text);
}

static int follow_namespace(struct sandbox *sandbox, struct error *error)
{
    struct sandboxes *all = sandbox->all;
    struct sandbox_network *network = &sandbox->network;
    int result = locals_follow(&all->kernel, all->loop, network->netns, sandbox->ref.id, all->epoch,
                               &network->addresses);

    if (result == 0)
        result = locals_notify(network->addresses, on_network_change, sandbox);
    if (result == -E2BIG)
        return error_set(error, -ENOSPC, "the kernel's map of local addresses is full");
    if (result < 0)
        return error_errno(error, result, "cannot read the namespace's addresses");
    return guards_update(sandbox, error);
}

int network_open(struct sandbox *sandbox, struct error *error)
{
    int result = sandbox->network.netns < 0 ? network_find(sandbox, error) : 0;

    if (!sandbox->slot->host_network)
        tenancy_watch(sandbox->all);
    if (result == 0 && !sandbox->slot->host_network)
        result = follow_namespace(sandbox, error);

    /* The old port if it is free, since a client may hold a socket that is connected to it. */
    if (result == 0)
        result = dns_listeners_open(sandbox->network.netns, sandbox->slot->dns_port,
                                    &sandbox->network.listeners, error);
    if (result == 0)
        result = network_serve_lookups(sandbox, error);
    if (result == 0)
        read_search_domains(sandbox);
    return result;
}

void network_close(struct sandbox *sandbox)
{
    struct sandbox_network *network = &sandbox->network;

    if (network->lookups) {
        lookups_close(TAKE_PTR(network->lookups));
        dns_listeners_close(&network->listeners);
    }
    guards_release(sandbox);
    locals_close(TAKE_PTR(network->addresses), !sandbox->all->tables.closing);
    closep(&network->netns);
    network->netns = -1;
}
