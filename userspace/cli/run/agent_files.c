#include "cli/run/agent_files.h"

#include <fcntl.h>
#include <sys/mount.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/process.h"
#include "cli/run/private.h"

#define MAX_LOCK_BYTES 16384

/*
 * Mounts a symbolic link on an SQLite database, which leads to a new one in `directory`. SQLite
 * keeps its log beside a link's target. Mounts on the log's own files would end whenever the last
 * user outside deleted them.
 */
static int divert_database(const char *path, const char *directory, uid_t owner)
{
    /* With these set already, bubblewrap does not try to remount the link. */
    struct mount_attr change = {.attr_set =
                                    MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV};
    AUTO_FREE char *target = xasprintf("%s/%s", directory, basename(path));
    AUTO_FREE char *link = xasprintf("%s.link", target);
    struct stat status;

    /* An empty file is an empty database. */
    mknod(path, S_IFREG | 0600, 0);

    AUTO_CLOSE const int database = open(path, O_PATH | O_CLOEXEC);
    if (fstat(database, &status) < 0 || !S_ISREG(status.st_mode) || status.st_uid != owner)
        return 0;
    if (symlink(target, link) < 0)
        return -errno;

    AUTO_CLOSE const int tree =
        open_tree(AT_FDCWD, link, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW);
    if (tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &change, sizeof(change)) < 0 ||
        move_mount(tree, "", database, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return -errno;
    return 0;
}

/* Every server of Codex's polls this database for messages to its sessions, and acts on them. */
static int divert_codex_queue(const struct job *job, const struct pathlist *list)
{
    AUTO_FREE char *home = job_home_directory(job, "CODEX_HOME", "/.codex");
    if (!home)
        return 0;

    const char *elsewhere = job_getenv(job, "CODEX_SQLITE_HOME");
    AUTO_FREE char *queue =
        xasprintf("%s/queue_1.sqlite", elsewhere && *elsewhere ? elsewhere : home);
    AUTO_FREE char *control = xasprintf("%s/" CODEX_CONTROL, home);
    AUTO_FREE char *real = realpath(control, NULL);

    return real && pathlist_covering(list, real) ? divert_database(queue, real, job->user.uid) : 0;
}

int agent_files_divert(const struct job *job, const struct pathlist *private, struct error *error)
{
    const struct file_identity root = user_assume(&job->user);
    const int result = divert_codex_queue(job, private);

    user_resume(&root);
    return result < 0 ? error_errno(error, result, "cannot give Codex a queue of its own") : 0;
}

static char *lock_path(const struct job *job)
{
    AUTO_FREE char *home = job_home_directory(job, "CLAUDE_CONFIG_DIR", "/.claude");

    return home ? xasprintf("%s/daemon.lock", home) : NULL;
}

/* A workload may have left a pipe there. */
char *agent_files_read_lock(const struct job *job)
{
    const struct file_identity root = user_assume(&job->user);
    AUTO_FREE char *path = lock_path(job);
    AUTO_CLOSE const int fd =
        path ? open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC) : -1;
    char text[MAX_LOCK_BYTES] = "";

    user_resume(&root);
    return fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 ? xstrdup(text) : NULL;
}

static bool is_held(const char *text)
{
    AUTO_JSON json_t *lock = json_loads(text, 0, NULL);
    const char *started = json_text(lock, "procStart");
    const uint64_t ticks = process_start_time((pid_t)json_number_at(lock, "pid"));

    return started && ticks && strtoull(started, NULL, 10) == ticks;
}

void agent_files_restore_lock(const struct job *job, const char *text)
{
    AUTO_FREE char *now = text ? agent_files_read_lock(job) : NULL;

    if (!text || (now && is_held(now)) || !is_held(text))
        return;

    const struct file_identity root = user_assume(&job->user);
    AUTO_FREE char *path = lock_path(job);
    AUTO_FREE char *draft = xasprintf("%s.new", path);

    unlink(draft);
    file_replace(path, text, strlen(text), 0600);
    user_resume(&root);
}
