#include "run/private.h"

#include <sys/fsuid.h>

#include "util/alloc.h"

enum base {
    BASE_TMP,
    BASE_HOME,
    BASE_RUNTIME, /* /run/user/UID */
};

/* Each lies at `below` in the directory that `variable` names, or else at `usual` in `base`. */
static const struct directory {
    const char *variable;
    enum base base;
    const char *usual, *below;
    bool ends_in_uid;
    bool only_if_there; /* too rare to create for everyone */
} directories[] = {
    {NULL, BASE_TMP, "", "tmux-", .ends_in_uid = true},
    {"TMUX_TMPDIR", BASE_TMP, "", "tmux-", .ends_in_uid = true},
    {"SCREENDIR", BASE_HOME, "/.screen", "", .only_if_there = true},
    {"XDG_RUNTIME_DIR", BASE_RUNTIME, "", "screen", .only_if_there = true},
    {"XDG_RUNTIME_DIR", BASE_RUNTIME, "", "zellij", .only_if_there = true},
    {NULL, BASE_RUNTIME, "", "gnupg", .only_if_there = true},
    /* Claude Code */
    {NULL, BASE_TMP, "", "cc-daemon-", .ends_in_uid = true},
    /* Codex */
    {NULL, BASE_TMP, "", "codex-daemon-", .ends_in_uid = true},
    {"CODEX_HOME", BASE_HOME, "/.codex", "app-server-control", .ends_in_uid = false},
    {"CODEX_HOME", BASE_HOME, "/.codex", "app-server-daemon", .ends_in_uid = false},
};

static char *parent_of(const struct job *job, const struct directory *directory)
{
    const char *given = directory->variable ? job_getenv(job, directory->variable) : NULL;
    const char *home = job_getenv(job, "HOME");

    if (given && *given)
        return path_absolute(given);
    switch (directory->base) {
    case BASE_TMP:
        return xasprintf("/tmp%s", directory->usual);
    case BASE_HOME:
        return home && *home == '/' ? xasprintf("%s%s", home, directory->usual) : NULL;
    default:
        return xasprintf("/run/user/%u%s", job->user.uid, directory->usual);
    }
}

static void add(const struct job *job, const struct directory *directory, struct pathlist *list)
{
    AUTO_FREE char *parent = parent_of(job, directory);
    if (!parent)
        return;

    AUTO_FREE char *path = directory->ends_in_uid
                               ? xasprintf("%s/%s%u", parent, directory->below, job->user.uid)
                               : xasprintf("%s/%s", parent, directory->below);
    struct stat status;

    if (!directory->only_if_there)
        mkdir(path, 0700);
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == job->user.uid)
        pathlist_add_real(list, path);
}

/* With the user's rights, since an earlier workload may have put links on the way. */
void private_find(const struct job *job, struct pathlist *list)
{
    const gid_t gid = (gid_t)setfsgid(job->user.gid);
    const uid_t uid = (uid_t)setfsuid(job->user.uid);

    for (size_t i = 0; i < ARRAY_SIZE(directories); i++)
        add(job, &directories[i], list);
    setfsuid(uid);
    setfsgid(gid);

    /* One directory for all users, with one for each below it. */
    if (access("/run/screen", F_OK) == 0)
        pathlist_add_real(list, "/run/screen");
}
