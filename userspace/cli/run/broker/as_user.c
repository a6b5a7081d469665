#include "cli/run/broker/as_user.h"

#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/file.h"

#define STACK_SIZE (64 << 10)

static const struct itimerval moment = {{.tv_usec = 50000}, {.tv_usec = 50000}};

struct helper {
    const struct as_user *action;
    long result;
};

static void on_alarm(int number)
{
    (void)number;
}

void as_user_prepare(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
}

/* By system call, because the C library would change every thread of the broker. */
static int become(const struct user *user, bool may_name_process)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    if (may_name_process)
        sets[0].effective = sets[0].permitted = CAP_TO_MASK(CAP_SYS_ADMIN);
    if (syscall(SYS_setgroups, user->group_count, user->groups) < 0 ||
        syscall(SYS_setresgid, user->gid, user->gid, user->gid) < 0 ||
        syscall(SYS_setresuid, -1, user->uid, -1) < 0 || syscall(SYS_capset, &header, sets) < 0)
        return -errno;
    return 0;
}

static long act(const struct as_user *action)
{
    if (action->cgroup && (file_write_at(action->cgroup, "cgroup.procs", "0") < 0 ||
                           setns(action->network, CLONE_NEWNET) < 0))
        return -EPERM;
    if (action->root && (fchdir(action->root) < 0 || chroot(".") < 0))
        return -errno;

    const int result = become(action->user, action->may_name_process);
    if (result < 0)
        return result;
    if (action->is_interruptible) {
        sigset_t alarm;

        sigemptyset(&alarm);
        sigaddset(&alarm, SIGALRM);
        sigprocmask(SIG_UNBLOCK, &alarm, NULL);
        setitimer(ITIMER_REAL, &moment, NULL);
    }
    return action->act(action->context);
}

static int helper_main(void *context)
{
    struct helper *helper = context;

    helper->result = act(helper->action);
    return 0;
}

long as_user_run(const struct as_user *action)
{
    _Alignas(max_align_t) char stack[STACK_SIZE];
    struct helper helper = {.action = action, .result = -EIO};
    const pid_t pid =
        clone(helper_main, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | CLONE_FILES, &helper);

    if (pid < 0)
        return -errno;
    waitpid(pid, NULL, __WALL);
    return helper.result;
}
