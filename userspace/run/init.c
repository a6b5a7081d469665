#include "run/init.h"

#include <linux/sched.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "run/confine.h"
#include "run/mounts.h"
#include "run/relay.h"
#include "util/clock.h"

#define CHANNEL_FD 3

/* How long a signal to the whole process group may take to come round by the relay as well. */
#define ECHO_NS (200 * NS_PER_MS)

struct init {
    pid_t command;
    int signals;
    uint64_t echo_until[NSIG];
};

/* Init shares the command's process group, and gets a signal only when the whole group does. */
static void note_signals(struct init *init)
{
    for (struct signalfd_siginfo info; relay_next_signal(init->signals, &info);)
        init->echo_until[info.ssi_signo] = clock_ns(CLOCK_MONOTONIC) + ECHO_NS;
}

static void pass_signal(const struct init *init, int number)
{
    if (number <= 0 || number >= NSIG)
        return;
    if (number == SIGCONT && getpgrp() == getpid())
        kill(0, SIGCONT);
    if (number == SIGCONT || getpgid(init->command) != getpgrp() ||
        clock_ns(CLOCK_MONOTONIC) > init->echo_until[number])
        kill(init->command, number);
}

/* Returns false once the command has ended. */
static bool reap(const struct init *init)
{
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
        if (pid != init->command)
            continue;
        relay_send(CHANNEL_FD, status);
        if (WIFEXITED(status) || WIFSIGNALED(status))
            return false;
    }
    return true;
}

static void serve(struct init *init)
{
    do {
        struct pollfd fds[] = {{.fd = CHANNEL_FD, .events = POLLIN},
                               {.fd = init->signals, .events = POLLIN}};
        int number = 0;

        poll(fds, ARRAY_SIZE(fds), -1);
        note_signals(init);
        if (fds[0].revents && !relay_receive(CHANNEL_FD, &number))
            return;
        pass_signal(init, number);
    } while (reap(init));
}

static int init_main(const struct job *job, struct error *error)
{
    struct init init = {.signals = relay_open_signals()};
    if (init.signals < 0)
        return error_errno(error, init.signals, "cannot watch for signals");

    int result = mounts_prepare(job, error);
    if (result == 0)
        result = confine_process(job, error);
    if (result < 0)
        return result;

    init.command = fork();
    if (init.command < 0)
        return error_errno(error, -errno, "cannot start the command");
    if (init.command == 0) {
        closefrom(CHANNEL_FD);
        job_exec(job);
    }
    close_range(STDIN_FILENO, STDERR_FILENO, 0);
    serve(&init);
    return 0;
}

pid_t init_start(const struct job *job, int cgroup, bool own_group, int *channel,
                 struct error *error)
{
    struct clone_args arguments = {.flags = CLONE_INTO_CGROUP | CLONE_NEWNS | CLONE_NEWPID,
                                   .exit_signal = SIGCHLD,
                                   .cgroup = (uint64_t)cgroup};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(error, -errno, "cannot create a socket");

    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE const int theirs = ends[1];
    const pid_t pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));

    if (pid < 0)
        return error_errno(error, -errno, "cannot create the sandbox's namespaces");
    if (pid == 0) {
        dup2(theirs, CHANNEL_FD);
        closefrom(CHANNEL_FD + 1);
        if (own_group && setpgid(0, 0) == 0)
            tcsetpgrp(STDIN_FILENO, getpid());
        if (init_main(job, error) < 0) {
            log_message("%s", error->text);
            relay_send(CHANNEL_FD, W_EXITCODE(RUN_EXIT_FAILED, 0));
        }
        _exit(0);
    }
    *channel = TAKE_FD(ours);
    return pid;
}
