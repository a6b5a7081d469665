#include "cli/run/signals.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/message.h"

#define SHELL_SIGNAL_BASE 128

int signals_open(void)
{
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);

    const int fd = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

bool signals_next(int signals, struct signalfd_siginfo *info)
{
    return read(signals, info, sizeof(*info)) == sizeof(*info);
}

bool signals_is_for_command(const struct signalfd_siginfo *info)
{
    /* The second is about this process's own doing, such as a write to a closed pipe. */
    if (info->ssi_signo == SIGCHLD || info->ssi_pid == (uint32_t)getpid())
        return false;
    if (info->ssi_code != SI_KERNEL || info->ssi_signo == SIGALRM)
        return true;
    /* A hang-up goes to the leader of the session alone. */
    return (info->ssi_signo == SIGHUP || info->ssi_signo == SIGCONT) && getsid(0) == getpid();
}

bool signals_send(int channel, int value)
{
    return message_send(channel, &(struct message){.type = (uint32_t)value}) == 0;
}

bool signals_receive(int channel, int *value)
{
    CLEANUP(message_clear) struct message message = {0};

    if (message_receive(channel, (struct message_limits){0}, &message) < 0)
        return false;
    *value = (int)message.type;
    return true;
}

/* Lets a pending signal take its default action. */
static void deliver(int number)
{
    sigset_t one;

    sigemptyset(&one);
    sigaddset(&one, number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

/*
 * Someone may continue or kill the command without a signal to this process, so news of it has to
 * end the stop. The stop is made pending first, because SIGCONT then cancels it whenever it comes.
 */
void signals_stop(int wait_status, int channel)
{
    const int number = WSTOPSIG(wait_status) == SIGSTOP ? SIGTSTP : WSTOPSIG(wait_status);
    const int flags = fcntl(channel, F_GETFL);

    signal(number, SIG_DFL);
    raise(number);
    fcntl(channel, F_SETOWN, getpid());
    fcntl(channel, F_SETSIG, SIGCONT);
    fcntl(channel, F_SETFL, flags | O_ASYNC);
    if (poll(&(struct pollfd){.fd = channel, .events = POLLIN}, 1, 0) > 0)
        raise(SIGCONT);
    deliver(number);
    fcntl(channel, F_SETFL, flags);
}

int signals_exit(int wait_status)
{
    if (!WIFSIGNALED(wait_status))
        return WEXITSTATUS(wait_status);

    const int number = WTERMSIG(wait_status);

    prctl(PR_SET_DUMPABLE, 0);
    signal(number, SIG_DFL);
    raise(number);
    deliver(number);
    return SHELL_SIGNAL_BASE + number;
}
