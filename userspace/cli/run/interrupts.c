#include "cli/run/interrupts.h"

#include <sys/epoll.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "cli/run/signals.h"

int interrupts_open(struct interrupts *interrupts, const sigset_t *ignored, int caller,
                    struct error *error)
{
    static const int ending[] = {SIGTERM, SIGINT, SIGHUP};
    struct epoll_event readable = {.events = EPOLLIN};

    sigemptyset(&interrupts->set);
    for (size_t i = 0; i < ARRAY_SIZE(ending); i++)
        if (sigismember(ignored, ending[i]) != 1)
            sigaddset(&interrupts->set, ending[i]);
    interrupts->caller = caller;
    interrupts->signals = signalfd(-1, &interrupts->set, SFD_NONBLOCK | SFD_CLOEXEC);
    interrupts->ready = epoll_create1(EPOLL_CLOEXEC);
    if (epoll_ctl(interrupts->ready, EPOLL_CTL_ADD, interrupts->signals, &readable) < 0 ||
        (caller >= 0 && epoll_ctl(interrupts->ready, EPOLL_CTL_ADD, caller, &readable) < 0))
        return error_errno(error, -errno, "cannot watch for signals");
    return 0;
}

void interrupts_close(struct interrupts *interrupts)
{
    closep(&interrupts->signals);
    closep(&interrupts->ready);
}

int interrupts_status(const struct interrupts *interrupts)
{
    struct signalfd_siginfo info;
    int number;

    if (signals_next(interrupts->signals, &info))
        return W_EXITCODE(0, (int)info.ssi_signo);
    if (signals_receive(interrupts->caller, &number) && sigismember(&interrupts->set, number) == 1)
        return W_EXITCODE(0, number);
    return W_EXITCODE(0, SIGTERM);
}
