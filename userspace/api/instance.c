/*
 * The lock is a POSIX record lock. It names its holder, no child inherits it, and a killed daemon
 * loses it before its socket closes: a command that finds the socket dead finds the lock free.
 */
#include "api/instance.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"
#include "base/paths.h"

#define STOP_SECONDS 60

/* Ubuntu lets the group of its syslog daemon write to /var/log. */
static bool is_the_systems(const char *weak, const char *directory)
{
    struct stat status;

    return !paths_get()->is_private && strcmp(weak, directory) != 0 && stat(weak, &status) == 0 &&
           status.st_uid == 0 && !(status.st_mode & S_IWOTH);
}

/* A tmpfs that root has mounted for the instance starts open to all. Closing it is enough. */
static bool is_fresh_mount(const char *directory)
{
    static const char *const shared[] = {"/tmp", "/var/tmp", "/dev/shm", "/run/lock"};
    AUTO_FREE char *real = realpath(directory, NULL);
    CLEANUP(closedirp) DIR *entries = real ? opendir(real) : NULL;
    struct statx status;

    if (!entries || statx(dirfd(entries), "", AT_EMPTY_PATH, STATX_MODE, &status) < 0 ||
        !(status.stx_attributes & STATX_ATTR_MOUNT_ROOT) || !(status.stx_mode & S_ISVTX))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(shared); i++)
        if (strcmp(real, shared[i]) == 0)
            return false;
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (statx(dirfd(entries), entry->d_name, AT_SYMLINK_NOFOLLOW, STATX_UID, &status) < 0 ||
            status.stx_uid != 0)
            return false;
    return true;
}

/* The sticky bit goes last, so that a second look can find what another user added meanwhile. */
static int close_fresh_mount(const char *directory)
{
    if (chmod(directory, S_ISVTX | 0755) < 0)
        return -errno;
    if (is_fresh_mount(directory))
        return chmod(directory, 0755) < 0 ? -errno : 0;
    chmod(directory, S_ISVTX | 0777);
    return -EPERM;
}

static int check_directory(const char *directory, struct error *error)
{
    AUTO_FREE char *weak = path_weak_part(directory, NULL);
    struct stat status;

    if (weak && strcmp(weak, directory) == 0 && is_fresh_mount(directory))
        return 0;

    /* In a place like /tmp, what matters is who creates it. */
    if (!weak || is_the_systems(weak, directory) ||
        (lstat(directory, &status) < 0 && stat(weak, &status) == 0 && status.st_uid == 0 &&
         status.st_mode & S_ISVTX))
        return 0;
    return error_set(
        error, -EPERM, "root does not obey %s, because another user can change %s: %s", directory,
        weak,
        paths_get()->is_private
            ? "set EGRESSCTL_DIR to a place that is root's alone, such as /run/egressctl-NAME"
            : "give it to root, and let no one else write to it");
}

int instance_check(struct error *error)
{
    const int result = check_directory(paths_get()->runtime, error);

    return result < 0 || paths_get()->is_private ? result
                                                 : check_directory(paths_get()->logs, error);
}

int instance_make_directories(struct error *error)
{
    const char *const directories[] = {paths_get()->runtime, paths_get()->logs};
    int result = instance_check(error);

    for (size_t i = 0; result == 0 && i < ARRAY_SIZE(directories); i++) {
        const mode_t mask = umask(022);

        result = file_make_directory(directories[i], 0755);
        umask(mask);
        if (result == 0 && is_fresh_mount(directories[i]))
            result = close_fresh_mount(directories[i]);
        if (result < 0)
            return error_errno(error, result, "cannot create %s", directories[i]);
    }
    return result < 0 ? result : instance_check(error);
}

/* The process id of the lock's holder: 0 if it is in another PID namespace, -ESRCH if none. */
static pid_t holder(int fd)
{
    struct flock lock = {.l_type = F_WRLCK};

    if (fcntl(fd, F_GETLK, &lock) < 0)
        return -errno;
    return lock.l_type == F_UNLCK ? -ESRCH : lock.l_pid;
}

int instance_lock(struct error *error)
{
    const char *path = paths_get()->pid;
    const struct flock lock = {.l_type = F_WRLCK};

    /* Whoever can open the file can lock it, and so keep the daemon from starting. */
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(error, -errno, "cannot open %s", path);
    if (fcntl(fd, F_SETLK, &lock) < 0) {
        if (errno != EAGAIN && errno != EACCES)
            return error_errno(error, -errno, "cannot lock %s", path);
        return error_set(error, -EALREADY,
                         "a daemon is already running (see %s); 'egressctl daemon --stop' ends it",
                         path);
    }

    /* The lock names the daemon too, so a full disk need not keep lookups from working. */
    if (ftruncate(fd, 0) < 0 || dprintf(fd, "%d\n", getpid()) < 0)
        log_message("cannot write to %s: %s", path, strerror(errno));
    return TAKE_FD(fd);
}

void instance_unlock(int lock)
{
    /* Emptied and not removed: the next daemon may have it open already. */
    if (ftruncate(lock, 0) < 0)
        log_message("cannot empty %s", paths_get()->pid);
    close(lock);
}

pid_t instance_daemon(struct error *error)
{
    const char *path = paths_get()->pid;
    AUTO_CLOSE const int fd = open(path, O_RDONLY | O_CLOEXEC);
    const pid_t pid = fd < 0 ? -errno : holder(fd);

    if (pid == -ENOENT || pid == -ESRCH)
        return error_set(error, -ESRCH, "no daemon is running");
    if (pid == 0)
        return error_set(error, -EREMOTE, "the daemon runs in another PID namespace");
    return pid < 0 ? error_errno(error, pid, "cannot read %s", path) : pid;
}

int instance_stop(struct error *error)
{
    const int checked = instance_check(error);
    const pid_t pid = checked < 0 ? checked : instance_daemon(error);
    if (pid < 0)
        return pid;

    AUTO_CLOSE const int process = pidfd_open(pid, 0);
    if (process < 0)
        return error_errno(error, -errno, "cannot stop the daemon (pid %d)", pid);

    /* Asking again shows that the descriptor is the daemon's, and not that of a reused pid. */
    if (instance_daemon(error) == pid && pidfd_send_signal(process, SIGTERM, NULL, 0) < 0)
        return error_errno(error, -errno, "cannot stop the daemon (pid %d)", pid);

    struct pollfd gone = {.fd = process, .events = POLLIN};
    if (TEMP_FAILURE_RETRY(poll(&gone, 1, STOP_SECONDS * 1000)) != 1)
        return error_set(
            error, -ETIMEDOUT,
            "the daemon (pid %d) did not stop in %d seconds; killing it is safe, and enforcement stays",
            pid, STOP_SECONDS);
    return 0;
}
