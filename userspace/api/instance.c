/*
 * The lock is a POSIX record lock. It names its holder, no child inherits it, and a killed daemon
 * loses it before its socket closes: a command that finds the socket dead finds the lock free.
 */
#include "api/instance.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

#include "base/alloc.h"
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

static int open_supervisors(int flags)
{
    AUTO_FREE char *path = xasprintf("%s/supervisor.lock", paths_get()->runtime);

    return open(path, flags | O_NOFOLLOW | O_CLOEXEC, 0600);
}

/* There are several while commands race to start a daemon, so each locks the byte at its own pid.
 */
int instance_lock_supervisor(struct error *error)
{
    const struct flock lock = {.l_type = F_RDLCK, .l_start = getpid(), .l_len = 1};
    AUTO_CLOSE int fd = open_supervisors(O_RDONLY | O_CREAT);

    if (fd < 0 || fcntl(fd, F_SETLK, &lock) < 0)
        return error_errno(error, -errno, "cannot lock a file in %s", paths_get()->runtime);
    return TAKE_FD(fd);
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

/* Pidfds. */
struct processes {
    int *fds;
    size_t count;
};

static void processes_clear(struct processes *processes)
{
    for (size_t i = 0; i < processes->count; i++)
        close(processes->fds[i]);
    free(processes->fds);
}

/* Adds those who hold a lock on the bytes from `start` up to `end`. */
static void add_holders(int fd, off_t start, off_t end,
                        struct processes *holders) /* NOLINT(misc-no-recursion) */
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = start, .l_len = end - start};

    if (start >= end || fcntl(fd, F_GETLK, &lock) < 0 || lock.l_type == F_UNLCK)
        return;

    AUTO_CLOSE int process = pidfd_open(lock.l_pid, 0);
    struct flock again = lock;

    /* Asking again shows that the descriptor is the holder's, and not that of a reused pid. */
    again.l_type = F_WRLCK;
    if (process >= 0 && fcntl(fd, F_GETLK, &again) == 0 && again.l_type != F_UNLCK &&
        again.l_pid == lock.l_pid)
        APPEND(holders->fds, holders->count, TAKE_FD(process));
    add_holders(fd, start, lock.l_start, holders);
    if (lock.l_len)
        add_holders(fd, lock.l_start + lock.l_len, end, holders);
}

static int end_all(const struct processes *processes, struct error *error)
{
    for (size_t i = 0; i < processes->count; i++)
        if (pidfd_send_signal(processes->fds[i], SIGTERM, NULL, 0) < 0 && errno != ESRCH)
            return error_errno(error, -errno, "cannot stop the daemon");
    for (size_t i = 0; i < processes->count; i++) {
        struct pollfd gone = {.fd = processes->fds[i], .events = POLLIN};

        if (TEMP_FAILURE_RETRY(poll(&gone, 1, STOP_SECONDS * 1000)) != 1)
            return error_set(
                error, -ETIMEDOUT,
                "the daemon did not stop in %d seconds; killing it is safe, and enforcement stays; its process id is in %s",
                STOP_SECONDS, paths_get()->pid);
    }
    return 0;
}

int instance_stop(struct error *error)
{
    int result = instance_check(error);
    const pid_t pid = result < 0 ? result : instance_daemon(error);
    if (pid < 0 && pid != -ESRCH)
        return pid;

    CLEANUP(processes_clear) struct processes supervisors = {0}, daemons = {0};
    AUTO_CLOSE const int supervisor_lock = open_supervisors(O_RDONLY);
    AUTO_CLOSE const int daemon_lock = open(paths_get()->pid, O_RDONLY | O_CLOEXEC);

    add_holders(daemon_lock, 0, INT_MAX, &daemons);
    add_holders(supervisor_lock, 0, INT_MAX, &supervisors);
    if (supervisors.count + daemons.count == 0 && instance_daemon(error) > 0)
        return error_set(error, -EIO, "cannot stop the daemon; its process id is in %s",
                         paths_get()->pid);
    if (supervisors.count + daemons.count == 0)
        return error_set(error, -ESRCH, "no daemon is running");

    /* A supervisor ends its own daemon, whose last steps a second signal could cut short. */
    result = end_all(&supervisors, error);
    return result < 0 ? result : end_all(&daemons, error);
}
