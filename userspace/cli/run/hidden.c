#include "cli/run/hidden.h"

#include <linux/magic.h>
#include <mntent.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/paths.h"
#include "cli/run/private.h"
#include "datapath/unix_sockets.h"

/* Services that connect, look up a name or start a program for whoever asks. */
static const char *const services[] = {
    /* containers and virtual machines */
    "/run/docker.sock", "/run/docker", "/run/containerd", "/run/podman", "/run/crio",
    "/run/cri-dockerd.sock", "/run/k3s", "/run/buildkit", "/run/libvirt", "/run/incus",
    "/var/lib/incus/unix.socket", "/var/lib/lxd/unix.socket",
    "/var/snap/lxd/common/lxd/unix.socket", "/run/WSL",
    /* service managers and terminal multiplexers */
    "/run/systemd", "/run/dbus", "/run/snapd.socket", "/run/tmux",
    /* resolvers and tunnels */
    "/run/nscd", "/run/avahi-daemon", "/run/tailscale"};

/* The same below /run/user/UID. */
static const char *const user_services[] = {
    "bus",        "systemd", "at-spi",   "docker.sock", "docker", "containerd-rootless",
    "containerd", "podman",  "buildkit", "libvirt",     "gvfs",   "gvfsd"};

/* Names of users, logging and the resolver's settings. */
static const char *const harmless_paths[] = {
    "/run/systemd/userdb", "/run/systemd/journal", "/run/systemd/resolve/resolv.conf",
    "/run/systemd/resolve/stub-resolv.conf", "/etc/resolv.conf"};

/* A second /proc shows the host's processes, and through them the host's mounts. */
static const struct {
    const char *type;
    unsigned int magic;
    bool is_cgroup;
} file_systems[] = {
    {"cgroup2", CGROUP2_SUPER_MAGIC, true},
    {"cgroup", CGROUP_SUPER_MAGIC, true},
    {"bpf", BPF_FS_MAGIC, false},
    {"proc", PROC_SUPER_MAGIC, false},
};

const char *hidden_covering(const struct hidden *hidden, const char *path)
{
    const struct pathlist *const lists[] = {&hidden->system, &hidden->private, &hidden->sockets};
    const char *found = NULL;

    for (size_t i = 0; !found && i < ARRAY_SIZE(lists); i++)
        found = pathlist_covering(lists[i], path);
    return found;
}

static void add_file_system(struct hidden *hidden, const struct mntent *entry)
{
    struct statfs status;

    for (size_t i = 0; i < ARRAY_SIZE(file_systems); i++) {
        /* The second look is for a mount that another has covered since. */
        if (strcmp(entry->mnt_type, file_systems[i].type) != 0 ||
            path_is_within(entry->mnt_dir, "/proc") || statfs(entry->mnt_dir, &status) < 0 ||
            (unsigned int)status.f_type != file_systems[i].magic)
            continue;
        pathlist_add_real(file_systems[i].is_cgroup ? &hidden->cgroups : &hidden->system,
                          entry->mnt_dir);
    }
}

static int find_file_systems(struct hidden *hidden, struct error *error)
{
    AUTO_FCLOSE FILE *mounts = fopen("/proc/self/mounts", "re");
    if (!mounts)
        return error_errno(error, -errno, "cannot read /proc/self/mounts");

    for (const struct mntent *entry; (entry = getmntent(mounts));)
        add_file_system(hidden, entry);
    return 0;
}

/* The file may have been replaced since the socket was bound to it. */
static void hide_bound(const struct unix_socket *socket, void *context)
{
    struct hidden *hidden = context;
    struct stat status;

    if (*socket->name == '/' && stat(socket->name, &status) == 0 && S_ISSOCK(status.st_mode) &&
        (uint32_t)status.st_ino == socket->file_inode)
        pathlist_add_real(&hidden->sockets, socket->name);
}

static void keep(struct hidden *hidden, const char *path)
{
    AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;

    if (real && hidden_covering(hidden, real))
        pathlist_add_real(&hidden->kept, real);
}

int hidden_find(const struct job *job, struct hidden *hidden, struct error *error)
{
    pathlist_add_real(&hidden->system, paths_get()->runtime);
    pathlist_add_real(&hidden->system, paths_get()->logs);
    pathlist_add_real(&hidden->system, "/run/egressctl");
    pathlist_add_real(&hidden->system, paths_get()->secrets);
    pathlist_add_real(&hidden->system, "/etc/egressctl/secrets");
    private_find(job, &hidden->private);
    return find_file_systems(hidden, error);
}

void hidden_add_sockets(const struct job *job, struct hidden *hidden)
{
    for (size_t i = 0; i < ARRAY_SIZE(services); i++)
        pathlist_add_real(&hidden->sockets, services[i]);
    for (size_t i = 0; i < ARRAY_SIZE(user_services); i++) {
        AUTO_FREE char *path = xasprintf("/run/user/%u/%s", job->user.uid, user_services[i]);

        pathlist_add_real(&hidden->sockets, path);
    }
    unix_sockets_visit(hide_bound, hidden);
    for (size_t i = 0; i < ARRAY_SIZE(harmless_paths); i++)
        keep(hidden, harmless_paths[i]);
}

void hidden_keep_exposed(const struct exposed *exposed, struct hidden *hidden)
{
    for (size_t i = 0; i < exposed->count; i++)
        keep(hidden, exposed->sockets[i].path);
}

void hidden_clear(struct hidden *hidden)
{
    pathlist_clear(&hidden->system);
    pathlist_clear(&hidden->private);
    pathlist_clear(&hidden->sockets);
    pathlist_clear(&hidden->kept);
    pathlist_clear(&hidden->cgroups);
}
