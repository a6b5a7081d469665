#include "run/confine.h"

#include <grp.h>
#include <seccomp.h>
#include <sys/capability.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

DEFINE_CLEANUP(cap_t, cap_free)
DEFINE_CLEANUP(scmp_filter_ctx, seccomp_release)

/* A program of an architecture that the filter does not know is killed. */
static const struct {
    uint32_t native, other;
} architectures[] = {
    {SCMP_ARCH_X86_64, SCMP_ARCH_X86},
    {SCMP_ARCH_X86_64, SCMP_ARCH_X32},
    {SCMP_ARCH_AARCH64, SCMP_ARCH_ARM},
};

static int become(const struct user *user)
{
    CLEANUP(cap_freep) cap_t none = cap_init();

    if (user->uid == 0)
        return -EPERM;
    for (cap_value_t value = 0; value < cap_max_bits(); value++)
        if (cap_drop_bound(value) < 0)
            return -errno;
    if (setgroups(user->group_count, user->groups) < 0 ||
        setresgid(user->gid, user->gid, user->gid) < 0 ||
        setresuid(user->uid, user->uid, user->uid) < 0 || cap_set_proc(none) < 0)
        return -errno;
    /* The command has the same user as init, and must not trace it. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -errno;
    return 0;
}

static int forbid_typing(void)
{
    static const uint32_t requests[] = {TIOCSTI, TIOCLINUX};
    CLEANUP(seccomp_releasep) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int result = filter ? 0 : -ENOMEM;

    for (size_t i = 0; result == 0 && i < ARRAY_SIZE(architectures); i++)
        if (architectures[i].native == seccomp_arch_native())
            result = seccomp_arch_add(filter, architectures[i].other);
    /* The kernel ignores the upper half of the request, so the filter has to. */
    for (size_t i = 0; result == 0 && i < ARRAY_SIZE(requests); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(ioctl), 1,
                                  SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, requests[i]));
    return result < 0 ? result : seccomp_load(filter);
}

int confine_process(const struct job *job, struct error *error)
{
    /* Where root may not raise a limit that sudo lowered, the lower one stays. */
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        setrlimit(resource, &job->inheritance.limits[resource]);

    int result = become(&job->user);
    if (result < 0)
        return error_errno(error, result, "cannot become the user %u", job->user.uid);
    result = forbid_typing();
    return result < 0 ? error_errno(error, result, "cannot install a seccomp filter") : 0;
}
