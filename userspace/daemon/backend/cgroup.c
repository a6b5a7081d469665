/* The backend of a cgroup, with all the cgroups below it. */
#include "datapath/cgroup.h"

#include <linux/capability.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/process.h"
#include "base/task.h"
#include "daemon/backend/cgroup_watch.h"
#include "daemon/backend/engine_sockets.h"
#include "datapath/hooks.h"
#include "datapath/host.h"
#include "events/text.h"
#include "resolver_sockets.h"

#define ROOT_CGROUP_ID 1
#define HAS(capabilities, one) ((capabilities) >> (one)&1)

struct cgroup_backend {
    struct backend common;
    struct namespace namespace;
    struct cgroup_watch watch;
};

#define SELF(backend) ((struct cgroup_backend *)(backend))

static const struct kernel *kernel_of(const struct backend *backend)
{
    return &backend->slot->tables->kernel;
}

static int check_target(int cgroup, struct error *error)
{
    AUTO_FREE char *path = cgroup_path(cgroup);
    AUTO_FREE char *own = NULL;

    if (!path)
        return error_set(error, -ENOENT, "the cgroup is gone");
    if (cgroup_id(cgroup) == ROOT_CGROUP_ID)
        return error_set(error, -EPERM, "%s is the root cgroup: attach to the workload's own",
                         path);
    if (host_own_cgroup(&own, error) == 0 && path_is_within(own, path))
        return error_set(error, -EPERM,
                         "%s holds the daemon itself: attach to the workload's own cgroup", path);

    const int above = hooks_cover(cgroup), below = above ? 0 : OFF_LOOP(hooks_within(cgroup));
    if (above < 0 || below < 0)
        return error_errno(error, above < 0 ? above : below, "cannot list the BPF programs of %s",
                           path);
    if (above || below)
        return error_set(error, -EEXIST, "%s %s the sandbox %s, and sandboxes cannot nest", path,
                         above ? "is already in" : "contains",
                         cgroup_watches_find_overlap(path) ?: "of another instance");
    return 0;
}

static void init(struct backend *backend)
{
    namespace_init(&SELF(backend)->namespace, backend);
}

static bool is_roots(int cgroup)
{
    struct stat status;

    return fstat(cgroup, &status) == 0 && status.st_uid == 0;
}

static int adopt(struct backend *backend, struct error *error)
{
    backend->cgroup = cgroup_open(backend->config->cgroup, error);
    if (backend->cgroup < 0)
        return backend->cgroup;
    backend->placement->target_id = cgroup_id(backend->cgroup);
    /* Where the parent is delegated, a member could have put one of their own in its place. */
    if (backend->config->member_uid && !is_roots(backend->cgroup))
        return error_set(error, -EPERM, "the cgroup of a member's sandbox must be root's");
    if (backend->config->owner)
        backend->placement->owner_started = process_start_time((pid_t)backend->config->owner);

    const int result = check_target(backend->cgroup, error);
    return result < 0 ? result : namespace_find(&SELF(backend)->namespace, error);
}

static int revive(struct backend *backend, struct error *error)
{
    backend->cgroup = cgroup_open_id(backend->placement->target_id);
    if (backend->cgroup < 0 && backend->cgroup != -ESTALE && backend->cgroup != -ENOENT)
        return error_errno(error, backend->cgroup, "cannot open its cgroup");
    backend->is_gone = !cgroup_exists(backend->cgroup);
    return 0;
}

static void locate(const struct backend *backend, struct sandbox_config *config)
{
    config->cgroup = cgroup_path(backend->cgroup) ?: xstrdup("/");
}

/* Also when the cgroup is gone: its namespace may still have our filter on loopback. */
static int open_cgroup(struct backend *backend, struct error *error)
{
    struct cgroup_backend *self = SELF(backend);
    const int result = cgroup_watch_start(&self->watch, &self->namespace, error);

    return result < 0 ? result : namespace_join(&self->namespace, error);
}

static void close_cgroup(struct backend *backend, bool at_once)
{
    cgroup_watch_stop(&SELF(backend)->watch);
    namespace_close(&SELF(backend)->namespace, at_once);
    closep(&backend->cgroup);
}

/* A container has its own /run, and `run` closes the resolvers' sockets itself. */
static bool shares_resolvers(const struct sandbox_config *config)
{
    return !config->owner && (config->kind == KIND_CGROUP || config->kind == KIND_UNIT);
}

static int attach_hooks(const struct backend *backend)
{
    const int result = hooks_attach(kernel_of(backend), backend->cgroup, backend->slot->ref);

    if (result == 0 && shares_resolvers(backend->config))
        return hooks_close_resolvers(kernel_of(backend), backend->cgroup);
    return result < 0 || !backend->config->is_brokered
               ? result
               : hooks_attach_unix(kernel_of(backend), backend->cgroup);
}

static int enforce(struct backend *backend, struct error *error)
{
    const int result = OFF_LOOP(attach_hooks(backend));

    if (result < 0 && cgroup_exists(backend->cgroup))
        return error_errno(error, result, "cannot attach the BPF programs to %s",
                           backend->config->cgroup);
    return 0;
}

/* The command of a `run` never runs unfiltered: it ends with its sandbox. */
static int release(struct backend *backend, struct error *error)
{
    int result = backend->cgroup < 0 && !backend->is_gone ? backend->cgroup : 0;

    if (cgroup_exists(backend->cgroup))
        result =
            OFF_LOOP(backend->config->owner ? cgroup_destroy(backend->cgroup)
                                            : hooks_detach(kernel_of(backend), backend->cgroup));
    if (result < 0)
        return error_errno(error, result, "cannot release the cgroup %s", backend->config->cgroup);
    return 0;
}

static struct socket_scope scope_of(struct backend *backend)
{
    return (struct socket_scope){backend->slot, backend->cgroup, SELF(backend)->namespace.fd};
}

static bool tend(struct backend *backend)
{
    if (backend->cgroup >= 0 && !cgroup_exists(backend->cgroup))
        backend->is_gone = true;
    if (backend->is_gone || SELF(backend)->watch.owner_is_gone)
        return false;
    namespace_tend(&SELF(backend)->namespace);

    CLEANUP(ids_clear) struct ids doomed = TAKE(backend->doomed, (struct ids){0});
    const struct socket_scope scope = scope_of(backend);

    if (doomed.count)
        connections_end(&scope, backend->doomed_ns, &doomed);
    return true;
}

static int move(struct backend *backend, struct error *error)
{
    struct namespace *namespace = &SELF(backend)->namespace;
    const uint64_t old_inode = TAKE(backend->placement->netns_inode, 0);

    namespace_leave(namespace, false);

    const int result = namespace_join(namespace, error);
    if (result < 0) {
        namespace_leave(namespace, false);
        backend->placement->netns_inode = old_inode;
        backend->slot->pinned->host_network = false;
    }
    return result;
}

static int netns(const struct backend *backend)
{
    return SELF(backend)->namespace.fd;
}

static bool reaches_dns(struct backend *backend, const struct dns_servers *servers)
{
    return namespace_reaches_dns(&SELF(backend)->namespace, servers);
}

static int list(struct backend *backend, uint64_t since_ns, struct socket_list *sockets)
{
    const struct socket_scope scope = scope_of(backend);

    return connections_list(&scope, since_ns, sockets);
}

static int cut(struct backend *backend, uint64_t since_ns, struct cut_connections *ended)
{
    const struct socket_scope scope = scope_of(backend);

    return connections_cut(&scope, since_ns, ended);
}

static void list_layers(const struct backend *backend, struct strings *layers)
{
    strings_add(layers, "connect");
    strings_add(layers, "packet");
    if (SELF(backend)->namespace.filters.count)
        strings_add(layers, "tc");
}

static void add_frame_gap(const char *interface, const char *why, void *gaps)
{
    AUTO_FREE char *name = text_escape(interface);
    AUTO_FREE char *what = xasprintf("frames written with AF_PACKET (CAP_NET_RAW) on %s", name);

    labels_set(gaps, what, why);
}

/* What its privileges and mounts leave open. Of an empty cgroup, only CAP_NET_RAW is assumed. */
static void list_privilege_gaps(const struct backend *backend, struct labels *gaps)
{
    uint64_t held;

    if (!cgroup_capabilities(backend->cgroup, &held))
        held = 1U << CAP_NET_RAW;
    veth_filters_visit_gaps(&SELF(backend)->namespace.filters, HAS(held, CAP_NET_RAW),
                            add_frame_gap, gaps);
    if (HAS(held, CAP_SYS_ADMIN))
        labels_set(gaps, "a process with CAP_SYS_ADMIN",
                   "it can leave the cgroup or remove the programs");
    else if (HAS(held, CAP_NET_ADMIN))
        labels_set(gaps, "a process with CAP_NET_ADMIN",
                   "it can redirect allowed traffic with NAT or a tunnel");
    engine_sockets_list_gaps(cgroup_any_process(backend->cgroup), gaps);
}

/* Those that the workload can see, or the daemon if the cgroup is empty. */
static void list_resolver_gaps(const struct backend *backend, struct labels *gaps)
{
    static const char *const sockets[] = {RESOLVER_SOCKETS};
    const pid_t member = cgroup_any_process(backend->cgroup) ?: getpid();

    for (size_t i = 0; i < ARRAY_SIZE(sockets); i++) {
        AUTO_FREE char *what = xasprintf("lookups through %s", sockets[i]);
        AUTO_CLOSE const int file = process_open_path(member, sockets[i]);
        struct stat status;

        /* systemd's InaccessiblePaths= leaves a socket with no permissions. */
        if (file >= 0 && fstat(file, &status) == 0 && S_ISSOCK(status.st_mode) &&
            status.st_mode & ACCESSPERMS)
            labels_set(
                gaps, what,
                backend->config->kind == KIND_UNIT && backend->config->workload
                    ? "this kernel cannot close it; 'attach --unit' hides it from the service's next start"
                    : "this kernel cannot close it; hide it from the workload with a mount");
    }
}

static void list_gaps(const struct backend *backend, bool all, struct labels *gaps)
{
    const struct sandbox_config *config = backend->config;

    if (!config->owner)
        OFF_LOOP(list_privilege_gaps(backend, gaps));
    else if (!config->is_brokered)
        labels_set(gaps, "abstract Unix sockets, and others that are not hidden",
                   config->unbrokered ?: "an older egressctl started the command");
    if (shares_resolvers(config) && kernel_of(backend)->programs[PROGRAM_RESOLVERS] < 0)
        OFF_LOOP(list_resolver_gaps(backend, gaps));
    if (!all)
        return;
    if (config->kind == KIND_DOCKER)
        labels_set(gaps, "the first moments after a restart",
                   "the daemon hears of it afterwards; 'egressctl oci-runtime' has no gap");
    if (config->is_brokered && !hooks_have_unix(backend->cgroup))
        labels_set(gaps, "abstract Unix sockets, and those that appear during the run",
                   "before Linux 6.7, io_uring or a race between threads can reach them");
    for (size_t i = 0; i < config->exposed.count; i++)
        labels_set(gaps, config->exposed.items[i],
                   "--expose-socket left it in reach, and its service acts outside the sandbox");
}

const struct backend_ops cgroup_backend = {
    .size = sizeof(struct cgroup_backend),
    .init = init,
    .adopt = adopt,
    .revive = revive,
    .locate = locate,
    .open = open_cgroup,
    .close = close_cgroup,
    .enforce = enforce,
    .release = release,
    .tend = tend,
    .move = move,
    .netns = netns,
    .reaches_dns = reaches_dns,
    .list = list,
    .cut = cut,
    .list_layers = list_layers,
    .list_gaps = list_gaps,
};
