#include "run/hidden.h"

#include <linux/magic.h>
#include <mntent.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "util/alloc.h"
#include "util/paths.h"

/* Services that connect, look up a name or start a program for whoever asks. */
static const char *const system_paths[] = {
    "/run/egressctl",
    /* containers and virtual machines */
    "/run/docker.sock", "/run/docker", "/run/containerd", "/run/podman", "/run/crio",
    "/run/cri-dockerd.sock", "/run/k3s", "/run/buildkit", "/run/libvirt", "/run/incus",
    "/var/lib/incus/unix.socket", "/var/lib/lxd/unix.socket",
    "/var/snap/lxd/common/lxd/unix.socket", "/run/WSL",
    /* service managers and terminal multiplexers */
    "/run/systemd", "/run/dbus", "/run/snapd.socket", "/run/screen", "/run/tmux",
    /* resolvers and tunnels */
    "/run/nscd", "/run/avahi-daemon", "/run/tailscale"};

/* The same below /run/user/UID, and below the home directory. */
static const char *const runtime_paths[] = {
    "bus",        "systemd", "at-spi",   "docker.sock", "docker", "containerd-rootless",
    "containerd", "podman",  "buildkit", "libvirt",     "gvfs",   "gvfsd",
    "screen",     "zellij"};
static const char *const home_paths[] = {".docker/run/docker.sock", ".docker/desktop/docker.sock",
                                         ".screen"};

/* Variables that name a socket: its path follows `prefix`, and ends at a comma or a semicolon. */
static const struct {
    const char *name, *prefix;
} socket_variables[] = {
    {"DOCKER_HOST", "unix://"},
    {"CONTAINER_HOST", "unix://"},
    {"BUILDKIT_HOST", "unix://"},
    {"CONTAINERD_ADDRESS", ""},
    {"DBUS_SESSION_BUS_ADDRESS", "path="},
    {"DBUS_SYSTEM_BUS_ADDRESS", "path="},
    {"TMUX", ""},
};

/* Names of users, logging and the resolver's settings. */
static const char *const harmless_paths[] = {"/run/systemd/userdb", "/run/systemd/journal",
                                             "/run/systemd/resolve/resolv.conf",
                                             "/run/systemd/resolve/stub-resolv.conf"};

/* A second /proc shows the host's processes, and through them the host's mounts. */
static const struct {
    const char *type;
    unsigned int magic;
} file_systems[] = {
    {"cgroup2", CGROUP2_SUPER_MAGIC},
    {"cgroup", CGROUP_SUPER_MAGIC},
    {"bpf", BPF_FS_MAGIC},
    {"proc", PROC_SUPER_MAGIC},
};

static bool is_within(const char *path, const char *directory)
{
    const size_t length = strlen(directory);

    return strncmp(path, directory, length) == 0 && (!path[length] || path[length] == '/');
}

const char *hidden_covering(const struct hidden *hidden, const char *path)
{
    for (size_t i = 0; i < hidden->paths.count; i++)
        if (is_within(path, hidden->paths.paths[i]))
            return hidden->paths.paths[i];
    return NULL;
}

static void hide(struct hidden *hidden, const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);

    if (real)
        path = real;
    if (*path == '/' && !hidden_covering(hidden, path))
        APPEND(hidden->paths.paths, hidden->paths.count, xstrdup(path));
}

static void hide_below(struct hidden *hidden, const char *directory, const char *const *names,
                       size_t count)
{
    for (size_t i = 0; directory && *directory && i < count; i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", directory, names[i]);

        hide(hidden, path);
    }
}

static void keep(struct hidden *hidden, const char *path)
{
    if (path && hidden_covering(hidden, path) && access(path, F_OK) == 0)
        APPEND(hidden->kept.paths, hidden->kept.count, xstrdup(path));
}

static int hide_file_systems(struct hidden *hidden, struct error *error)
{
    AUTO_FCLOSE FILE *mounts = fopen("/proc/self/mounts", "re");
    if (!mounts)
        return error_errno(error, -errno, "cannot read /proc/self/mounts");

    for (const struct mntent *entry; (entry = getmntent(mounts));) {
        struct statfs status;

        /* The second look is for a mount that another has covered since. */
        for (size_t i = 0; i < ARRAY_SIZE(file_systems); i++)
            if (strcmp(entry->mnt_type, file_systems[i].type) == 0 &&
                !is_within(entry->mnt_dir, "/proc") && statfs(entry->mnt_dir, &status) == 0 &&
                (unsigned int)status.f_type == file_systems[i].magic)
                hide(hidden, entry->mnt_dir);
    }
    return 0;
}

static void hide_named_sockets(struct hidden *hidden, const struct job *job)
{
    for (size_t i = 0; i < ARRAY_SIZE(socket_variables); i++) {
        const char *value = job_getenv(job, socket_variables[i].name);
        const char *start = value ? strstr(value, socket_variables[i].prefix) : NULL;
        if (!start)
            continue;
        start += strlen(socket_variables[i].prefix);

        AUTO_FREE char *path = xasprintf("%.*s", (int)strcspn(start, ",;"), start);
        struct stat status;

        if (stat(path, &status) == 0 && S_ISSOCK(status.st_mode))
            hide(hidden, path);
    }
}

/* Makes the directory as tmux would, so that a server that starts later is hidden too. */
static void hide_multiplexers(struct hidden *hidden, const struct job *job)
{
    AUTO_FREE char *path = xasprintf("/tmp/tmux-%u", job->user.uid);
    const char *name = strrchr(path, '/') + 1;
    const char *screens = job_getenv(job, "SCREENDIR");

    if (mkdir(path, 0700) == 0 && lchown(path, job->user.uid, job->user.gid) < 0)
        rmdir(path);
    hide(hidden, path);
    hide_below(hidden, job_getenv(job, "TMUX_TMPDIR"), &name, 1);
    if (screens)
        hide(hidden, screens);
}

int hidden_find(const struct job *job, struct hidden *hidden, struct error *error)
{
    AUTO_FREE char *runtime = xasprintf("/run/user/%u", job->user.uid);
    AUTO_FREE char *resolv_conf = realpath("/etc/resolv.conf", NULL);
    const json_t *exposed = json_object_get(json_object_get(job->request, "spec"), "exposed");

    hide(hidden, paths_get()->runtime);
    hide(hidden, paths_get()->logs);
    for (size_t i = 0; i < ARRAY_SIZE(system_paths); i++)
        hide(hidden, system_paths[i]);
    hide_below(hidden, runtime, runtime_paths, ARRAY_SIZE(runtime_paths));
    hide_below(hidden, job_getenv(job, "XDG_RUNTIME_DIR"), runtime_paths,
               ARRAY_SIZE(runtime_paths));
    hide_below(hidden, job_getenv(job, "HOME"), home_paths, ARRAY_SIZE(home_paths));
    hide_multiplexers(hidden, job);
    hide_named_sockets(hidden, job);

    const int result = hide_file_systems(hidden, error);

    for (size_t i = 0; i < ARRAY_SIZE(harmless_paths); i++)
        keep(hidden, harmless_paths[i]);
    keep(hidden, resolv_conf);
    for (size_t i = 0; i < json_array_size(exposed); i++)
        keep(hidden, json_string_value(json_array_get(exposed, i)));
    return result;
}

static void pathlist_clear(struct pathlist *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->paths[i]);
    free(list->paths);
    *list = (struct pathlist){0};
}

void hidden_clear(struct hidden *hidden)
{
    pathlist_clear(&hidden->paths);
    pathlist_clear(&hidden->kept);
}
