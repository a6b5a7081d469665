#include "cli/run/user.h"

#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/cleanup.h"

#define NOBODY 65534

static bool parse_uid(const char *text, uid_t *uid)
{
    if (!*text || text[strspn(text, "0123456789")])
        return false;

    /* The last value tells setresuid() to change nothing. */
    const unsigned long long number = strtoull(text, NULL, 10);
    *uid = (uid_t)number;
    return number < UINT32_MAX;
}

static void take_account(const struct passwd *account, struct user *user)
{
    int count = NGROUPS_MAX;

    *user = (struct user){.uid = account->pw_uid,
                          .gid = account->pw_gid,
                          .groups = xcalloc(NGROUPS_MAX, sizeof(gid_t)),
                          .name = xstrdup(account->pw_name),
                          .home = xstrdup(account->pw_dir)};
    if (getgrouplist(user->name, user->gid, user->groups, &count) > 0)
        user->group_count = (size_t)count;
}

int user_find(const char *text, struct user *user, struct error *error)
{
    uid_t uid = NOBODY;
    const bool is_number = parse_uid(text, &uid);
    const struct passwd *account = is_number ? getpwuid(uid) : getpwnam(text);

    if (!account && !is_number && strcmp(text, "nobody") != 0)
        return error_set(error, -ENOENT, "there is no user '%s'", text);
    if (account)
        uid = account->pw_uid;
    if (uid == 0 || uid == (uid_t)-1)
        return error_set(
            error, -EPERM,
            "the command cannot run as root, which could leave the sandbox: name another --user");

    user_clear(user);
    if (account)
        take_account(account, user);
    else
        *user = (struct user){.uid = uid, .gid = uid};
    return 0;
}

int user_of_peer(int connection, struct user *user, struct error *error)
{
    struct ucred peer;
    socklen_t size = NGROUPS_MAX * sizeof(gid_t);
    AUTO_FREE gid_t *groups = xcalloc(1, size);

    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) < 0 ||
        getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
        return error_errno(error, -errno, "cannot identify the caller");
    *user = (struct user){.uid = peer.uid,
                          .gid = peer.gid,
                          .groups = TAKE_PTR(groups),
                          .group_count = size / sizeof(gid_t)};
    return 0;
}

struct user user_copy_ids(const struct user *user)
{
    struct user copy = {user->uid, user->gid, xcalloc(user->group_count + 1, sizeof(gid_t)),
                        .group_count = user->group_count};

    for (size_t i = 0; i < user->group_count; i++)
        copy.groups[i] = user->groups[i];
    return copy;
}

struct file_identity user_assume(const struct user *user)
{
    const gid_t gid = (gid_t)setfsgid(user->gid);

    return (struct file_identity){.uid = (uid_t)setfsuid(user->uid), .gid = gid};
}

void user_resume(const struct file_identity *identity)
{
    setfsuid(identity->uid);
    setfsgid(identity->gid);
    /* The change has reset this to the host's setting, and a core dump would have the secrets. */
    prctl(PR_SET_DUMPABLE, 0);
}

void user_clear(struct user *user)
{
    free(user->groups);
    free(user->name);
    free(user->home);
    *user = (struct user){0};
}
