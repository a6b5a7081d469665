#include "daemon/worker.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/program.h"

#define PATIENCE_S 10
#define RESTART_PAUSE_US 250000

struct worker {
    struct event_base *loop;
    struct worker_owner owner;
    int program;         /* see program_hold() */
    struct event *start; /* a timer */
    uint64_t last_restart;
    struct event *exit; /* on the pidfd, until the process is reaped */
    struct message_channel *channel;
};

static void reap(evutil_socket_t process, short what, void *context)
{
    siginfo_t status;

    (void)what, (void)context;
    waitid(P_PIDFD, process, &status, WEXITED | WNOHANG);
    close(process);
}

static void kill_process(struct worker *worker)
{
    if (worker->channel)
        message_channel_close(TAKE_PTR(worker->channel));
    if (worker->exit)
        pidfd_send_signal(event_get_fd(worker->exit), SIGKILL, NULL, 0);
}

void worker_replace(struct worker *worker, const char *why)
{
    if (worker->channel)
        log_message("restarting %s: %s", worker->owner.title, why);
    kill_process(worker);
}

/* A worker that keeps failing is restarted a few times a second at most. */
static void start_again(struct worker *worker)
{
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);
    const bool is_repeat = now - worker->last_restart < NS_PER_SECOND;

    worker->last_restart = now;
    evtimer_add(worker->start, &(struct timeval){.tv_usec = is_repeat ? RESTART_PAUSE_US : 0});
    if (worker->owner.ended)
        worker->owner.ended(worker->owner.context);
}

static void on_exited(evutil_socket_t process, short what, void *context)
{
    struct worker *worker = context;

    worker_replace(worker, "it ended");
    event_free(TAKE_PTR(worker->exit));
    reap(process, what, NULL);
    start_again(worker);
}

static int on_message(void *context, struct message *message)
{
    const struct worker *worker = context;

    return worker->owner.receive(worker->owner.context, message);
}

static void on_failure(void *context, int code)
{
    if (code == -ETIMEDOUT || code == -ENOBUFS)
        worker_replace(context, "it is stuck");
    else if (code == -EBADMSG)
        worker_replace(context, "it broke the protocol");
    else
        worker_replace(context, code == -EPIPE ? "it ended" : strerror(-code));
}

/* Returns a pidfd. */
static int spawn(const struct worker *worker, int channel)
{
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", worker->program);
    char *arguments[] = {(char *)worker->owner.program, NULL};
    char *environment[PROGRAM_ENVIRONMENT_SIZE];
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    pid_t pid;

    program_pick_environment(environment);
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, channel, WORKER_CHANNEL_FD);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);

    const int failure = posix_spawn(&pid, path, &actions, &attributes, arguments, environment);

    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (failure)
        return -failure;

    const int process = pidfd_open(pid, 0);

    return process < 0 ? -errno : process;
}

static int launch(struct worker *worker)
{
    const struct message_handler handler = {worker, worker->owner.limits, on_message, on_failure,
                                            PATIENCE_S};
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;

    AUTO_CLOSE int ours = pair[0];
    AUTO_CLOSE const int theirs = pair[1];
    AUTO_CLOSE int process = spawn(worker, theirs);

    if (process < 0)
        return process;
    worker->exit = event_new(worker->loop, process, EV_READ, on_exited, worker);
    if (!worker->exit)
        return -ENOMEM;
    TAKE_FD(process);
    event_add(worker->exit, NULL);
    worker->channel = message_channel_open(worker->loop, TAKE_FD(ours), &handler);
    return 0;
}

/* Always on the loop's own thread: a worker that asks to die with its parent dies with the thread.
 */
static void on_start(evutil_socket_t fd, short what, void *context)
{
    struct worker *worker = context;
    const int result = launch(worker);

    (void)fd, (void)what;
    if (result == 0) {
        worker->owner.started(worker->owner.context);
        return;
    }
    log_message("cannot start %s: %s", worker->owner.title, strerror(-result));
    start_again(worker);
}

int worker_open(struct event_base *loop, const struct worker_owner *owner, struct worker **worker,
                struct error *error)
{
    const int program = program_hold(owner->program, error);

    if (program < 0)
        return program;

    AUTO_FREE struct worker *made = xcalloc(1, sizeof(*made));

    *made = (struct worker){.loop = loop, .owner = *owner, .program = program};
    made->start = evtimer_new(loop, on_start, made);
    if (!made->start)
        return error_errno(error, -ENOMEM, "cannot start %s", owner->title);
    event_active(made->start, EV_TIMEOUT, 0);
    *worker = TAKE_PTR(made);
    return 0;
}

void worker_close(struct worker *worker)
{
    kill_process(worker);
    if (worker->exit) {
        event_base_once(worker->loop, event_get_fd(worker->exit), EV_READ, reap, NULL, NULL);
        event_free(worker->exit);
    }
    event_free(worker->start);
    free(worker);
}

void worker_send(struct worker *worker, const struct message *message)
{
    if (!worker->channel)
        return;
    message_channel_queue(worker->channel, message);
    message_channel_flush(worker->channel);
}

struct message_channel *worker_channel(const struct worker *worker)
{
    return worker->channel;
}
