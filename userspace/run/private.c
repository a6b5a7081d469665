#include "run/private.h"

#include <fcntl.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/mount.h>

#include "util/alloc.h"

#define CODEX_CONTROL "app-server-control"

enum base {
    BASE_TMP,
    BASE_HOME,
    BASE_RUNTIME, /* /run/user/UID */
};

/* Each lies at `below` in the directory that `variable` names, or else at `usual` in `base`. */
static const struct directory {
    const char *variable, *usual, *below;
    enum base base;
    bool ends_in_uid;
    bool only_if_there;  /* too rare to create for everyone */
    const char *program; /* the command for which the parent is created too, as on its first run */
} directories[] = {
    {NULL, "", "tmux-", BASE_TMP, .ends_in_uid = true},
    {"TMUX_TMPDIR", "", "tmux-", BASE_TMP, .ends_in_uid = true},
    {"SCREENDIR", "/.screen", "", BASE_HOME, .only_if_there = true},
    {"XDG_RUNTIME_DIR", "", "screen", BASE_RUNTIME, .only_if_there = true},
    {"XDG_RUNTIME_DIR", "", "zellij", BASE_RUNTIME, .only_if_there = true},
    {NULL, "", "gnupg", BASE_RUNTIME, .only_if_there = true},
    /* Claude Code. Its server runs what it finds in daemon/dispatch, and restarts jobs. */
    {NULL, "", "cc-daemon-", BASE_TMP, .ends_in_uid = true},
    {"CLAUDE_CONFIG_DIR", "/.claude", "daemon", BASE_HOME, .program = "claude"},
    {"CLAUDE_CONFIG_DIR", "/.claude", "jobs", BASE_HOME, .program = "claude"},
    /* Its sessions send each other messages. They go by pid, which sandboxes have in common. */
    {"CLAUDE_CONFIG_DIR", "/.claude", "sessions", BASE_HOME, .program = "claude"},
    {"CLAUDE_CONFIG_DIR", "/.claude", "teams", BASE_HOME, .program = "claude"},
    {"XDG_RUNTIME_DIR", "", "cc-socks", BASE_RUNTIME, .ends_in_uid = false},
    {"CLAUDE_CODE_TMPDIR", "", "cc-socks", BASE_TMP, .ends_in_uid = false},
    {"TMPDIR", "", "cc-socks", BASE_TMP, .ends_in_uid = false},
    {NULL, "", "cc-socks-", BASE_TMP, .ends_in_uid = true},
    /* Codex */
    {NULL, "", "codex-daemon-", BASE_TMP, .ends_in_uid = true},
    {"CODEX_HOME", "/.codex", CODEX_CONTROL, BASE_HOME, .program = "codex"},
    {"CODEX_HOME", "/.codex", "app-server-daemon", BASE_HOME, .program = "codex"},
};

struct identity {
    uid_t uid;
    gid_t gid;
};

/* Paths are used with the user's rights, since an earlier workload may have put links on the way.
 */
static struct identity assume(uid_t uid, gid_t gid)
{
    const gid_t former = (gid_t)setfsgid(gid);

    return (struct identity){.uid = (uid_t)setfsuid(uid), .gid = former};
}

static void resume(const struct identity *identity)
{
    assume(identity->uid, identity->gid);
}

static char *locate(const struct job *job, const char *variable, enum base base, const char *usual)
{
    const char *given = variable ? job_getenv(job, variable) : NULL;
    const char *home = job_getenv(job, "HOME");

    if (given && *given)
        return path_absolute(given);
    switch (base) {
    case BASE_TMP:
        return xasprintf("/tmp%s", usual);
    case BASE_HOME:
        return home && *home == '/' ? xasprintf("%s%s", home, usual) : NULL;
    default:
        return xasprintf("/run/user/%u%s", job->user.uid, usual);
    }
}

static void add(const struct job *job, const struct directory *directory, struct pathlist *list)
{
    AUTO_FREE char *parent = locate(job, directory->variable, directory->base, directory->usual);
    if (!parent)
        return;

    AUTO_FREE char *path = directory->ends_in_uid
                               ? xasprintf("%s/%s%u", parent, directory->below, job->user.uid)
                               : xasprintf("%s/%s", parent, directory->below);
    struct stat status;

    if (directory->program && strcmp(basename(job->command[0]), directory->program) == 0)
        mkdir(parent, 0700);
    if (!directory->only_if_there)
        mkdir(path, 0700);
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == job->user.uid)
        pathlist_add_real(list, path);
}

void private_find(const struct job *job, struct pathlist *list)
{
    const struct identity root = assume(job->user.uid, job->user.gid);

    for (size_t i = 0; i < ARRAY_SIZE(directories); i++)
        add(job, &directories[i], list);
    resume(&root);

    /* One directory for all users, with one for each below it. */
    if (access("/run/screen", F_OK) == 0)
        pathlist_add_real(list, "/run/screen");
}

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
    AUTO_FREE char *home = locate(job, "CODEX_HOME", BASE_HOME, "/.codex");
    if (!home)
        return 0;

    const char *elsewhere = job_getenv(job, "CODEX_SQLITE_HOME");
    AUTO_FREE char *queue =
        xasprintf("%s/queue_1.sqlite", elsewhere && *elsewhere ? elsewhere : home);
    AUTO_FREE char *control = xasprintf("%s/" CODEX_CONTROL, home);
    AUTO_FREE char *real = realpath(control, NULL);

    return real && pathlist_covering(list, real) ? divert_database(queue, real, job->user.uid) : 0;
}

int private_mount_files(const struct job *job, const struct pathlist *list, struct error *error)
{
    const struct identity root = assume(job->user.uid, job->user.gid);
    const int result = divert_codex_queue(job, list);

    resume(&root);
    return result < 0 ? error_errno(error, result, "cannot give Codex a queue of its own") : 0;
}
