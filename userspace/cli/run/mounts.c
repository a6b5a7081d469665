#include "cli/run/mounts.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "cli/run/agent_files.h"
#include "cli/run/mount_tree.h"
#include "cli/run/private.h"
#include "cli/run/secrets/agent_keys.h"

#define PERMISSIONS 07777

/* A directory becomes an empty one of the same owner, where the command may start its own server.
 */
static int cover(const char *path)
{
    struct stat status;

    if (stat(path, &status) < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == EACCES ? 0 : -errno;
    if (!S_ISDIR(status.st_mode))
        return mount("/dev/null", path, NULL, MS_BIND, NULL) < 0 ? -errno : 0;

    AUTO_FREE char *options = xasprintf("mode=%o,uid=%u,gid=%u", status.st_mode & PERMISSIONS,
                                        status.st_uid, status.st_gid);
    return mount("egressctl", path, "tmpfs", MS_NOSUID | MS_NODEV, options) < 0 ? -errno : 0;
}

static int copy_entry(int source, const char *name, const char *path, bool is_hidden)
{
    struct stat status;
    char target[PATH_MAX] = "";

    if (readlinkat(source, name, target, sizeof(target) - 1) > 0)
        return symlink(target, path) < 0 ? -errno : 0;
    if (!is_hidden) {
        AUTO_CLOSE const int tree = mount_tree_copy(source, name);

        return mount_tree_place(tree, path);
    }
    if (fstatat(source, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(status.st_mode))
        return 0;
    if (mkdir(path, status.st_mode & PERMISSIONS) < 0 ||
        lchown(path, status.st_uid, status.st_gid) < 0)
        return -errno;
    return 0;
}

/*
 * Fixes the entries of a directory as they are now, less the hidden ones. A mount on a socket would
 * not do: it ends when the service restarts, and misses a service that starts later.
 */
static int freeze(const struct hidden *hidden, const char *directory)
{
    CLEANUP(closedirp) DIR *source = opendir(directory);
    if (!source)
        return errno == ENOENT ? 0 : -errno;

    int result = cover(directory);
    for (const struct dirent *entry; result == 0 && (entry = readdir(source));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;

        AUTO_FREE char *path = xasprintf("%s/%s", directory, entry->d_name);

        result = copy_entry(dirfd(source), entry->d_name, path, hidden_covering(hidden, path));
        /* It has just gone, or is a FUSE mount that admits its owner alone. */
        if (result == -ENOENT || result == -EACCES)
            result = 0;
    }
    return result;
}

static int hide_all(const struct hidden *hidden, uid_t uid, struct error *error)
{
    AUTO_FREE char *runtime = xasprintf(USERS_RUNTIME "/%u", uid);
    const char *const frozen[] = {"/run", USERS_RUNTIME, runtime};
    const struct pathlist *const lists[] = {&hidden->system, &hidden->private, &hidden->sockets};

    for (size_t i = 0; hidden->sockets.count > 0 && i < ARRAY_SIZE(frozen); i++) {
        const int result = freeze(hidden, frozen[i]);

        if (result < 0)
            return error_errno(error, result, "cannot hide the sockets in %s", frozen[i]);
    }
    for (size_t list = 0; list < ARRAY_SIZE(lists); list++) {
        for (size_t i = 0; i < lists[list]->count; i++) {
            const int result = cover(lists[list]->paths[i]);

            if (result < 0)
                return error_errno(error, result, "cannot hide %s", lists[list]->paths[i]);
        }
    }
    if (pathlist_covering(&hidden->private, USERS_RUNTIME) &&
        (mkdir(runtime, 0700) < 0 || chown(runtime, uid, (gid_t)-1) < 0))
        return error_errno(error, -errno, "cannot create %s", runtime);
    return 0;
}

static int put_back(int tree, const char *path, struct error *error)
{
    AUTO_FREE char *parent = xasprintf("%.*s/.", (int)(strrchr(path, '/') - path), path);
    int result = file_make_directory(parent, 0755);

    if (result == 0)
        result = mount_tree_place(tree, path);
    return result < 0 ? error_errno(error, result, "cannot keep %s in reach", path) : 0;
}

static int apply(const struct hidden *hidden, uid_t uid, struct error *error)
{
    const struct pathlist *kept = &hidden->kept;
    AUTO_FREE int *trees = xcalloc(kept->count + 1, sizeof(*trees));

    for (size_t i = 0; i < kept->count; i++)
        trees[i] = mount_tree_copy(AT_FDCWD, kept->paths[i]);

    int result = hide_all(hidden, uid, error);
    for (size_t i = 0; i < kept->count; i++) {
        AUTO_CLOSE const int tree = trees[i];

        if (result == 0)
            result = put_back(tree, kept->paths[i], error);
    }
    return result;
}

/*
 * The sandbox's cgroup has no limits of its own, and most runtimes look no higher. So its directory
 * shows the caller's cgroup, whose limits apply.
 */
static int show_cgroups(const struct mount_plan *plan, struct error *error)
{
    struct mount_attr change = {.attr_set = MOUNT_ATTR_RDONLY};
    AUTO_FREE char *callers = xasprintf("%s/..", plan->cgroup);

    for (size_t i = 0; i < plan->hidden.cgroups.count; i++) {
        const char *path = plan->hidden.cgroups.paths[i];

        if (mount_setattr(AT_FDCWD, path, AT_RECURSIVE, &change, sizeof(change)) < 0)
            return error_errno(error, -errno, "cannot make %s read-only", path);
    }
    if (mount(callers, plan->cgroup, NULL, MS_BIND, NULL) < 0)
        return error_errno(error, -errno, "cannot show the command its limits");
    return 0;
}

int mounts_prepare(const struct job *job, const struct mount_plan *plan, struct error *error)
{
    const struct hidden *hidden = &plan->hidden;
    AUTO_FREE char *directory = getcwd(NULL, 0);

    if (!directory)
        return error_errno(error, -errno, "cannot find the current directory");
    umask(0);
    if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return error_errno(error, -errno, "cannot part the sandbox's mounts from the host's");
    if (hidden_covering(hidden, directory))
        return error_set(error, -EPERM,
                         "%s is hidden from the command: run it from another directory",
                         hidden_covering(hidden, directory));

    int result = show_cgroups(plan, error);
    if (result == 0)
        result = apply(hidden, job->user.uid, error);
    if (result == 0)
        result = agent_files_divert(job, &hidden->private, error);
    if (result == 0)
        result = agent_keys_mount(&plan->secrets, job, error);
    if (result == 0)
        result = protect_mount(job, &plan->protected, error);
    if (result == 0)
        result = authority_mount(&plan->authority, job, error);
    if (result < 0)
        return result;
    if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return error_errno(error, -errno, "cannot mount /proc");

    /* The old one may lie under a new mount. Where root is refused, as on NFS, there is none. */
    if (chdir(directory) < 0 && errno != EACCES)
        return error_errno(error, -errno, "cannot enter %s", directory);
    return 0;
}
