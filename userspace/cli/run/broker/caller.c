#include "cli/run/broker/caller.h"

#include <fcntl.h>
#include <string.h>
#include <sys/pidfd.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"

#ifndef PIDFD_THREAD
#define PIDFD_THREAD O_EXCL
#endif

#define STATUS_LIMIT (1 << 20)

char *caller_status(const struct caller *caller, const char *name)
{
    AUTO_FREE char *label = xasprintf("\n%s:", name);
    AUTO_FREE char *text = NULL;

    if (file_read_at(caller->directory, "status", STATUS_LIMIT, &text, NULL) < 0)
        return NULL;

    const char *line = strstr(text, label);
    if (!line)
        return NULL;
    line += strlen(label);
    return xasprintf("%.*s", (int)strcspn(line, "\n"), line);
}

static uint64_t status_number(const struct caller *caller, const char *name, int base)
{
    AUTO_FREE char *text = caller_status(caller, name);

    return text ? strtoull(text, NULL, base) : 0;
}

int caller_open(const struct call *call, struct caller *caller)
{
    AUTO_FREE char *path = xasprintf("/proc/%d", call->thread);

    caller->call = call;
    caller->directory = open(path, O_PATH | O_CLOEXEC);
    if (caller->directory < 0)
        return -errno;
    caller->pid = (pid_t)status_number(caller, "Tgid", 10);

    /* Before Linux 6.9, only a whole process has a pidfd. */
    caller->pidfd = pidfd_open(call->thread, PIDFD_THREAD);
    if (caller->pidfd < 0)
        caller->pidfd = pidfd_open(caller->pid, 0);
    if (caller->pidfd < 0)
        return -errno;
    return call_is_waiting(call) ? 0 : -ESRCH;
}

void caller_clear(struct caller *caller)
{
    closep(&caller->directory);
    closep(&caller->pidfd);
    *caller = CALLER_EMPTY;
}

int caller_get_fd(const struct caller *caller, uint64_t number)
{
    const int fd = pidfd_getfd(caller->pidfd, (int)number, 0);

    return fd < 0 ? -errno : fd;
}

/* A signal turns the wait for the broker into one that only a fatal signal ends: the state D. */
enum caller_signal caller_pending_signal(const struct caller *caller)
{
    const uint64_t unblocked = ~status_number(caller, "SigBlk", 16);
    AUTO_FREE char *state = caller_status(caller, "State");

    if (status_number(caller, "SigPnd", 16) & unblocked)
        return SIGNAL_OWN;
    if (!(status_number(caller, "ShdPnd", 16) & unblocked) || !state || !strchr(state, 'D'))
        return SIGNAL_NONE;
    return status_number(caller, "Threads", 10) == 1 ? SIGNAL_OWN : SIGNAL_SHARED;
}
