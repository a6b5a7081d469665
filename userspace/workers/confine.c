#include "workers/confine.h"

#include <grp.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/cleanup.h"

DEFINE_CLEANUP(scmp_filter_ctx, seccomp_release)
DEFINE_CLEANUP(cap_t, cap_free)

/* clang-format off */
static const int allowed_calls[] = {
    SCMP_SYS(accept4), SCMP_SYS(connect), SCMP_SYS(getsockopt), SCMP_SYS(setsockopt),
    SCMP_SYS(recvfrom), SCMP_SYS(recvmmsg), SCMP_SYS(recvmsg), SCMP_SYS(sendto),
    SCMP_SYS(close), SCMP_SYS(read), SCMP_SYS(readv), SCMP_SYS(write), SCMP_SYS(writev),
    SCMP_SYS(epoll_ctl), SCMP_SYS(epoll_pwait), SCMP_SYS(epoll_pwait2), SCMP_SYS(epoll_wait),
    SCMP_SYS(brk), SCMP_SYS(madvise), SCMP_SYS(mremap), SCMP_SYS(munmap),
    SCMP_SYS(clock_gettime), SCMP_SYS(gettimeofday), SCMP_SYS(getrandom), SCMP_SYS(futex),
    SCMP_SYS(restart_syscall), SCMP_SYS(rt_sigprocmask), SCMP_SYS(rt_sigreturn),
    SCMP_SYS(exit_group), SCMP_SYS(getpid), SCMP_SYS(gettid), SCMP_SYS(sigaltstack),
};
/* clang-format on */

static const struct limited_call limited_calls[] = {
    {SCMP_SYS(socket), {0, SCMP_CMP_EQ, AF_INET, 0}},
    {SCMP_SYS(socket), {0, SCMP_CMP_EQ, AF_INET6, 0}},
    {SCMP_SYS(ioctl), {1, SCMP_CMP_EQ, FIONREAD, 0}},
    {SCMP_SYS(prlimit64), {2, SCMP_CMP_EQ, 0, 0}},
};

static int allow(scmp_filter_ctx filter, const struct worker_confinement *calls)
{
    int result = 0;

    for (size_t i = 0; result == 0 && i < calls->allowed_count; i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, calls->allowed[i], 0);
    for (size_t i = 0; result == 0 && i < calls->limited_count; i++)
        result = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, calls->limited[i].call, 1,
                                        &calls->limited[i].argument);
    return result;
}

/* Other calls fail and do not kill, since libraries probe for files and do well without them. */
static int filter_system_calls(const struct worker_confinement *own)
{
    const struct worker_confinement common = {.allowed = allowed_calls,
                                              ARRAY_SIZE(allowed_calls),
                                              limited_calls,
                                              ARRAY_SIZE(limited_calls)};
    CLEANUP(seccomp_releasep) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int result = filter ? allow(filter, &common) : -ENOMEM;

    if (result == 0)
        result = allow(filter, own);

    /* A filter cannot read its flags. On ENOSYS, the C library calls clone(). */
    if (result == 0)
        result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
    return result < 0 ? result : seccomp_load(filter); /* which sets no_new_privs */
}

/* The root becomes a read-only tmpfs that is mounted nowhere, and so needs no cleaning up. */
static int enter_empty_root(void)
{
    AUTO_CLOSE const int tmpfs = fsopen("tmpfs", FSOPEN_CLOEXEC);

    if (tmpfs < 0 || fsconfig(tmpfs, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -errno;

    AUTO_CLOSE const int root = fsmount(tmpfs, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);

    return root < 0 || fchdir(root) < 0 || chroot(".") < 0 ? -errno : 0;
}

static void use_all_descriptors(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static int drop_privileges(uid_t id, bool outlives_daemon)
{
    CLEANUP(cap_freep) cap_t none = cap_init();

    if (geteuid() == 0 &&
        (setgroups(0, NULL) < 0 || setresgid(id, id, id) < 0 || setresuid(id, id, id) < 0))
        return -errno;

    /* A change of user resets the last two, so they come after it. */
    if (!none || cap_set_proc(none) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
        (!outlives_daemon && prctl(PR_SET_PDEATHSIG, SIGKILL) < 0))
        return -errno;
    return 0;
}

int confine_worker(const struct worker_confinement *confinement, struct error *error)
{
    /* A second line of defence: the filter already admits no call that takes a path. */
    int result = confinement->serves_workloads && geteuid() == 0 ? enter_empty_root() : 0;

    if (result < 0)
        log_message("%s keeps the host's root directory: error %d", program_invocation_short_name,
                    -result);
    if (confinement->serves_workloads)
        use_all_descriptors();
    result = drop_privileges(confinement->id, confinement->outlives_daemon);
    if (result < 0)
        return error_errno(error, result, "cannot give up privileges");
    result = filter_system_calls(confinement);
    return result < 0 ? error_errno(error, result, "cannot install the seccomp filter") : 0;
}
