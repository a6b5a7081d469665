#include "cli/run/sudo.h"

#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "cli/run/handover.h"
#include "cli/run/signals.h"

struct raised {
    pid_t sudo;
    int connection; /* -1 until root has the job */
};

static pid_t spawn_sudo(const struct job *job, const char *socket_name, char **arguments,
                        struct error *error)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        return error_errno(error, -errno, "cannot find this program's own file");

    const char *const option = "--" SUDO_OPTION;
    const char *const first[] = {"sudo", "--", self, "run", option, socket_name};
    AUTO_FREE const char **words = NULL;
    size_t count = 0;

    for (size_t i = 0; i < ARRAY_SIZE(first); i++)
        APPEND(words, count, first[i]);
    for (; *arguments; arguments++)
        APPEND(words, count, *arguments);
    APPEND(words, count, NULL);

    posix_spawnattr_t attributes;
    pid_t pid;

    close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &job->inheritance.blocked);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    const int code = posix_spawnp(&pid, first[0], NULL, &attributes, (char **)words, environ);
    if (code)
        return error_errno(error, -code, "run needs root, and cannot start sudo");
    return pid;
}

static void pass_signals(const struct raised *raised, int signals)
{
    for (struct signalfd_siginfo info; signals_next(signals, &info);) {
        const int number = (int)info.ssi_signo;

        if (!signals_is_for_command(&info) || info.ssi_pid == (uint32_t)raised->sudo)
            continue;
        /* sudo takes its caller's signals while it asks for a password, and SIGCONT always. */
        if (raised->connection < 0 || number == SIGCONT)
            kill(raised->sudo, number);
        else
            signals_send(raised->connection, number);
    }
}

/* Returns sudo's wait status. */
static int await_sudo(struct raised *raised, struct job *job, int listener, int signals)
{
    for (;;) {
        struct pollfd fds[] = {{.fd = raised->connection < 0 ? listener : -1, .events = POLLIN},
                               {.fd = signals, .events = POLLIN}};
        int status;

        poll(fds, ARRAY_SIZE(fds), -1);
        if (fds[0].revents)
            raised->connection = handover_give(listener, job);
        if (raised->connection >= 0)
            descriptors_close(&job->passed);
        pass_signals(raised, signals);
        if (waitpid(raised->sudo, &status, WNOHANG | WUNTRACED) <= 0)
            continue;
        if (!WIFSTOPPED(status))
            return status;
        signals_stop(status, raised->connection);
        kill(raised->sudo, SIGCONT);
    }
}

int sudo_run(struct job *job, char **arguments, struct error *error)
{
    if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1)
        return error_set(
            error, -EPERM,
            "run needs root, and no_new_privs rules out sudo here: is this a sandbox already?");

    AUTO_FREE char *name = NULL;
    AUTO_CLOSE const int listener = handover_listen(&name, error);
    if (listener < 0)
        return listener;

    AUTO_CLOSE const int signals = signals_open();
    if (signals < 0)
        return error_errno(error, signals, "cannot watch for signals");

    struct raised raised = {.sudo = spawn_sudo(job, name, arguments, error), .connection = -1};
    if (raised.sudo < 0)
        return raised.sudo;

    int status = await_sudo(&raised, job, listener, signals);
    AUTO_CLOSE const int connection = raised.connection;

    if (connection < 0 && WIFSIGNALED(status))
        return status;
    if (connection < 0)
        return error_set(error, -EPERM,
                         "run needs root, and sudo did not grant it; the command did not run");
    /* If sudo was killed, this ends the command. */
    shutdown(connection, SHUT_WR);
    if (!signals_receive(connection, &status))
        return error_set(error, -ESRCH, "the sandbox's supervisor was killed, and the command too");
    return status;
}
