#include "cli/run/privileges.h"

#include <grp.h>
#include <sys/capability.h>
#include <sys/prctl.h>

DEFINE_CLEANUP(cap_t, cap_free)

/*
 * The bounding set stays, or the kernel would refuse to execute a file that has a capability, as
 * ping does. With no_new_privs such a file gains nothing.
 */
static int become(const struct user *user)
{
    CLEANUP(cap_freep) cap_t none = cap_init();

    if (user->uid == 0)
        return -EPERM;
    if (setgroups(user->group_count, user->groups) < 0 ||
        setresgid(user->gid, user->gid, user->gid) < 0 ||
        setresuid(user->uid, user->uid, user->uid) < 0 || cap_set_proc(none) < 0)
        return -errno;
    /* The command has the same user as init, and must not trace it. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -errno;
    return 0;
}

int privileges_drop(const struct job *job, struct error *error)
{
    /* Where root may not raise a limit that sudo lowered, the lower one stays. */
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        setrlimit(resource, &job->inheritance.limits[resource]);

    const int result = become(&job->user);

    return result < 0 ? error_errno(error, result, "cannot become the user %u", job->user.uid) : 0;
}
