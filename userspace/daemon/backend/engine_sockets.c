#include "daemon/backend/engine_sockets.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/mounts.h"
#include "base/process.h"
#include "datapath/unix_sockets.h"
#include "events/text.h"

#define MAX_COMMAND_BYTES 64

/*
 * A socket is an engine's if that program holds it. The usual paths find those that systemd holds
 * until the first call, and those of a rootless engine, which has another network namespace.
 */
static const struct engine {
    const char *name;
    const char *programs[4];
    const char *paths; /* for glob() */
} engines[] = {
    {"Docker", {"dockerd", "cri-dockerd"}, "/run/{,user/*/}docker.sock"},
    {"containerd", {"containerd"}, "/run/{,k3s/,docker/}containerd/containerd.sock"},
    {"Podman", {"podman"}, "/run/{,user/*/}podman/podman.sock"},
    {"CRI-O", {"crio"}, "/run/crio/crio.sock"},
    {"BuildKit", {"buildkitd"}, "/run/{,user/*/}buildkit/buildkitd.sock"},
};

struct candidates {
    struct candidate {
        char *path; /* as its server knows it */
        dev_t device;
        uint32_t file_inode, socket_inode;
        const struct engine *engine; /* NULL until it is known to be one's */
        char *inside;                /* where the workload finds it, or NULL */
    } * items;
    size_t count;
};

static void candidates_clear(struct candidates *candidates)
{
    for (size_t i = 0; i < candidates->count; i++) {
        free(candidates->items[i].path);
        free(candidates->items[i].inside);
    }
    free(candidates->items);
}

static void add_usual(struct candidates *candidates, const struct engine *engine)
{
    CLEANUP(globfree) glob_t found = {0};
    struct stat status;

    glob(engine->paths, GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (stat(found.gl_pathv[i], &status) == 0 && S_ISSOCK(status.st_mode))
            APPEND(candidates->items, candidates->count,
                   (struct candidate){.path = xstrdup(found.gl_pathv[i]),
                                      .device = status.st_dev,
                                      .file_inode = (uint32_t)status.st_ino,
                                      .engine = engine});
}

static void add_listener(const struct unix_socket *socket, void *context)
{
    struct candidates *candidates = context;

    if (socket->file_inode && socket->type == SOCK_STREAM)
        APPEND(candidates->items, candidates->count,
               (struct candidate){.path = xasprintf("/%s", socket->name + (*socket->name == '/')),
                                  .device = socket->file_device,
                                  .file_inode = socket->file_inode,
                                  .socket_inode = socket->inode});
}

/* The mount is of the socket itself or of a directory above it, so this tries each end of its path.
 */
static char *find_in_mount(pid_t pid, const struct mount_entry *mount,
                           const struct candidate *candidate)
{
    const char *point = strcmp(mount->point, "/") == 0 ? "" : mount->point;

    for (const char *end = candidate->path;; end = strchrnul(end + 1, '/')) {
        AUTO_FREE char *path = xasprintf("%s%s", point, end);
        AUTO_CLOSE const int file = process_open_path(pid, path);
        struct stat status;

        if (file >= 0 && fstat(file, &status) == 0 && S_ISSOCK(status.st_mode) &&
            (uint32_t)status.st_ino == candidate->file_inode)
            return TAKE_PTR(path);
        if (!*end)
            return NULL;
    }
}

/* Returns whether the workload finds one whose server is not known yet. */
static bool find_inside(pid_t pid, struct candidates *candidates)
{
    CLEANUP(mounts_close) struct mounts mounts;
    struct mount_entry mount;
    bool has_unknown = false;

    mounts_open(&mounts, pid);
    while (mounts_next(&mounts, &mount)) {
        for (size_t i = 0; i < candidates->count; i++) {
            struct candidate *candidate = &candidates->items[i];

            if (!candidate->inside && candidate->device == mount.device)
                candidate->inside = find_in_mount(pid, &mount, candidate);
            has_unknown |= candidate->inside && !candidate->engine;
        }
    }
    return has_unknown;
}

static const struct engine *engine_of(int processes, const char *pid)
{
    AUTO_FREE char *path = xasprintf("%s/comm", pid);
    AUTO_FREE char *command = NULL;

    if (file_read_at(processes, path, MAX_COMMAND_BYTES, &command, NULL) < 0)
        return NULL;
    command[strcspn(command, "\n")] = '\0';
    for (size_t i = 0; i < ARRAY_SIZE(engines); i++)
        for (const char *const *program = engines[i].programs; *program; program++)
            if (strcmp(command, *program) == 0)
                return &engines[i];
    return NULL;
}

static void note_held(const char *pid, const struct engine *engine, struct candidates *candidates)
{
    static const char prefix[] = "socket:[";
    AUTO_FREE char *path = xasprintf("/proc/%s/fd", pid);
    CLEANUP(closedirp) DIR *files = opendir(path);

    for (const struct dirent *entry; files && (entry = readdir(files));) {
        char link[32] = "";

        if (readlinkat(dirfd(files), entry->d_name, link, sizeof(link) - 1) < 0 ||
            strncmp(link, prefix, strlen(prefix)) != 0)
            continue;
        for (size_t i = 0; i < candidates->count; i++)
            if (candidates->items[i].socket_inode == strtoul(link + strlen(prefix), NULL, 10))
                candidates->items[i].engine = engine;
    }
}

static void find_servers(struct candidates *candidates)
{
    CLEANUP(closedirp) DIR *processes = opendir("/proc");

    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        const struct engine *engine = engine_of(dirfd(processes), entry->d_name);

        if (engine)
            note_held(entry->d_name, engine, candidates);
    }
}

static bool has_own_mounts(pid_t pid)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/ns/mnt", pid);
    struct stat theirs, ours;

    return stat(path, &theirs) == 0 && stat("/proc/self/ns/mnt", &ours) == 0 &&
           theirs.st_ino != ours.st_ino;
}

/* An engine has several sockets. Its usual one comes first, and stands for the others. */
static void add_gap(const struct candidates *candidates, const struct engine *engine,
                    struct labels *gaps)
{
    for (size_t i = 0; i < candidates->count; i++) {
        if (candidates->items[i].engine != engine || !candidates->items[i].inside)
            continue;

        AUTO_FREE char *path = text_escape(candidates->items[i].inside);
        AUTO_FREE char *what = xasprintf("%s's socket, mounted at %s", engine->name, path);

        labels_set(
            gaps, what,
            "whoever can open it can start a container that has no sandbox, even if the mount is read-only");
        return;
    }
}

void engine_sockets_list_gaps(pid_t pid, struct labels *gaps)
{
    CLEANUP(candidates_clear) struct candidates candidates = {0};

    if (!has_own_mounts(pid))
        return;
    for (size_t i = 0; i < ARRAY_SIZE(engines); i++)
        add_usual(&candidates, &engines[i]);
    unix_sockets_visit(add_listener, &candidates);
    if (find_inside(pid, &candidates))
        find_servers(&candidates);
    for (size_t i = 0; i < ARRAY_SIZE(engines); i++)
        add_gap(&candidates, &engines[i], gaps);
}
