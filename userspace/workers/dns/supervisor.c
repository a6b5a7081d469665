#include "workers/dns/supervisor.h"

#include <event2/bufferevent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"

#define START_TIMEOUT_MS 10000
#define ORDER_TIMEOUT_MS 2000
#define RESTART_PAUSE_US 250000
#define ERRNO_MAX 4095

/* Far more rulings than a working worker leaves unread. */
#define UNREAD_MAX ((size_t)64 * 1024 * 1024)

struct dns_supervisor {
    struct event_base *loop;
    struct dns_supervisor_owner owner;
    struct event *restart;
    uint64_t last_restart;
    int process; /* a pidfd, or -1 while no worker runs */
    int orders;
    struct bufferevent *questions;
};

/* Once this returns, the worker holds no listener. */
static void stop_worker(struct dns_supervisor *supervisor)
{
    AUTO_CLOSE const int process = TAKE_FD(supervisor->process);
    const int orders = TAKE_FD(supervisor->orders);
    siginfo_t status;

    if (supervisor->questions)
        bufferevent_free(TAKE_PTR(supervisor->questions));
    if (process >= 0 && pidfd_send_signal(process, SIGKILL, NULL, 0) == 0)
        TEMP_FAILURE_RETRY(waitid(P_PIDFD, process, &status, WEXITED));
    closep(&orders);
}

/* A worker that keeps failing is restarted a few times a second at most. */
static void replace_worker(struct dns_supervisor *supervisor, const char *why)
{
    const bool is_repeat = clock_ns(CLOCK_BOOTTIME) - supervisor->last_restart < NS_PER_SECOND;
    const struct timeval pause = {.tv_usec = is_repeat ? RESTART_PAUSE_US : 0};

    log_message("restarting the DNS worker: %s", why);
    stop_worker(supervisor);
    evtimer_add(supervisor->restart, &pause);
}

static void on_questions(struct bufferevent *questions, void *context)
{
    struct dns_supervisor *supervisor = context;

    for (;;) {
        AUTO_FREE char *storage = NULL;
        struct dns_question question;
        struct dns_ruling ruling;
        const int result = dns_question_read(bufferevent_get_input(questions), &question, &storage);

        if (result == -EAGAIN) {
            dns_protocol_flush(questions);
            return;
        }
        if (result < 0 || evbuffer_get_length(bufferevent_get_output(questions)) > UNREAD_MAX) {
            replace_worker(supervisor, "it broke the protocol");
            return;
        }
        memset(&ruling, 0, sizeof(ruling)); /* the padding must not carry our memory either */
        ruling.lookup = question.lookup;
        supervisor->owner.rule(supervisor->owner.context, &question, &ruling);
        if (!supervisor->questions)
            return; /* the owner gave an order, and it failed */
        bufferevent_write(questions, &ruling, sizeof(ruling));
    }
}

static void on_trouble(struct bufferevent *questions, short what, void *context)
{
    (void)questions;
    replace_worker(context, what & BEV_EVENT_TIMEOUT ? "it is stuck" : "it ended");
}

/* The daemon's environment may hold credentials, so the worker gets only what it needs to load. */
static void pick_environment(char **picked, size_t room)
{
    static const char *const wanted[] = {"LD_LIBRARY_PATH=", "ASAN_OPTIONS=", "UBSAN_OPTIONS="};
    size_t count = 0;

    for (char **variable = environ; *variable; variable++)
        for (size_t i = 0; i < ARRAY_SIZE(wanted); i++)
            if (count + 1 < room && strncmp(*variable, wanted[i], strlen(wanted[i])) == 0)
                picked[count++] = *variable;
    picked[count] = NULL;
}

/* A new program image, so that the worker has none of the daemon's memory. Returns its pid. */
static pid_t spawn(int orders, int questions)
{
    /* Out of the way of the numbers that the two are about to get. */
    AUTO_CLOSE const int moved = fcntl(questions, F_DUPFD_CLOEXEC, DNS_QUESTIONS_FD + 1);
    char program[] = "egressctl";
    char command[] = "dns-worker";
    char *environment[4];
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    pid_t pid;

    if (moved < 0)
        return -errno;
    pick_environment(environment, ARRAY_SIZE(environment));
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, orders, DNS_ORDERS_FD);
    posix_spawn_file_actions_adddup2(&actions, moved, DNS_QUESTIONS_FD);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);

    const int failure = posix_spawn(&pid, "/proc/self/exe", &actions, &attributes,
                                    (char *[]){program, command, NULL}, environment);

    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return failure ? -failure : pid;
}

static void close_pair(int (*pair)[2])
{
    closep(&(*pair)[0]);
    closep(&(*pair)[1]);
}

static int launch(struct dns_supervisor *supervisor)
{
    static const struct timeval patience = {.tv_sec = START_TIMEOUT_MS / 1000};
    CLEANUP(close_pair) int orders[2] = {-1, -1};
    CLEANUP(close_pair) int questions[2] = {-1, -1};

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, orders) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, questions) < 0)
        return -errno;

    const pid_t pid = spawn(orders[1], questions[1]);

    if (pid < 0)
        return pid;
    supervisor->process = pidfd_open(pid, 0);
    if (supervisor->process < 0)
        return -errno;
    supervisor->orders = TAKE_FD(orders[0]);
    supervisor->questions =
        bufferevent_socket_new(supervisor->loop, questions[0], BEV_OPT_CLOSE_ON_FREE);
    if (!supervisor->questions)
        return -ENOMEM;
    TAKE_FD(questions[0]);
    bufferevent_setcb(supervisor->questions, on_questions, NULL, on_trouble, supervisor);
    bufferevent_set_timeouts(supervisor->questions, NULL, &patience);
    bufferevent_disable(supervisor->questions, EV_WRITE);
    return bufferevent_enable(supervisor->questions, EV_READ) < 0 ? -ENOMEM : 0;
}

/* Returns -ESRCH if no proper result comes in time. */
static int await_result(const struct dns_supervisor *supervisor, int timeout_ms)
{
    struct pollfd readable = {.fd = supervisor->orders, .events = POLLIN};
    int result;

    if (TEMP_FAILURE_RETRY(poll(&readable, 1, timeout_ms)) != 1 ||
        recv(supervisor->orders, &result, sizeof(result), MSG_DONTWAIT) != sizeof(result))
        return -ESRCH;
    return result > 0 || result < -ERRNO_MAX ? -ESRCH : result;
}

static int start_worker(struct dns_supervisor *supervisor)
{
    int result = launch(supervisor);

    if (result == 0)
        result = await_result(supervisor, START_TIMEOUT_MS);
    if (result < 0)
        stop_worker(supervisor);
    return result;
}

static void on_restart(evutil_socket_t fd, short what, void *context)
{
    struct dns_supervisor *supervisor = context;
    const int result = start_worker(supervisor);

    (void)fd;
    (void)what;
    supervisor->last_restart = clock_ns(CLOCK_BOOTTIME);
    if (result < 0)
        replace_worker(supervisor, strerror(-result));
    else
        supervisor->owner.restarted(supervisor->owner.context);
}

int dns_supervisor_open(struct event_base *loop, const struct dns_supervisor_owner *owner,
                        struct dns_supervisor **supervisor, struct error *error)
{
    struct dns_supervisor *made = xcalloc(1, sizeof(*made));

    *made = (struct dns_supervisor){.loop = loop, .owner = *owner, .process = -1, .orders = -1};
    made->restart = evtimer_new(loop, on_restart, made);

    const int result = made->restart ? start_worker(made) : -ENOMEM;

    if (result < 0) {
        dns_supervisor_close(made);
        return error_errno(error, result, "cannot start the DNS worker");
    }
    *supervisor = made;
    return 0;
}

void dns_supervisor_close(struct dns_supervisor *supervisor)
{
    stop_worker(supervisor);
    if (supervisor->restart)
        event_free(supervisor->restart);
    free(supervisor);
}

static int send_order(int fd, struct dns_order order, const struct dns_listeners *listeners)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(listeners->fds))] = {0};
    struct iovec vector = {.iov_base = &order, .iov_len = sizeof(order)};
    struct msghdr header = {.msg_iov = &vector, .msg_iovlen = 1};

    if (listeners) {
        const bool has_ipv6 = listeners->fds[DNS_LISTENER_UDP6] >= 0;
        const size_t size = (has_ipv6 ? DNS_LISTENER_COUNT : DNS_LISTENER_UDP6) * sizeof(int);
        struct cmsghdr *rights = (struct cmsghdr *)control;

        *rights = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(rights), listeners->fds, size);
        header.msg_control = control;
        header.msg_controllen = CMSG_SPACE(size);
    }
    return sendmsg(fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

int dns_supervisor_order(struct dns_supervisor *supervisor, const struct dns_order *order,
                         const struct dns_listeners *listeners)
{
    if (supervisor->process < 0)
        return -ESRCH;

    const int result = send_order(supervisor->orders, *order, listeners) < 0
                           ? -ESRCH
                           : await_result(supervisor, ORDER_TIMEOUT_MS);

    if (result == -ESRCH)
        replace_worker(supervisor, "it does not respond");
    return result;
}
