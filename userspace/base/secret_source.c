#include "base/secret_source.h"

#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/param.h>
#include <sys/timerfd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/strings.h"

#define COMMAND_INTERVAL_NS (300 * NS_PER_SECOND)
#define RETRY_MIN_NS NS_PER_SECOND
#define RETRY_MAX_NS (30 * NS_PER_SECOND)
#define REFRESH_BURST 4

/* A watch misses a network's file systems, a directory that is replaced, and a file's return. */
#define FILE_INTERVAL_NS NS_PER_SECOND

/* A file that is being written is missing or empty for a moment. Its last value holds meanwhile. */
#define FILE_GRACE_NS (500 * NS_PER_MS)
#define FILE_RETRY_NS (50 * NS_PER_MS)

/* All of a user's programs share 128 of them. A file with none is still read each interval. */
#define MAX_WATCHERS 16
static atomic_int watchers;

struct secret_source {
    char *name, *spec;
    const struct secret_caller *caller;
    struct secret_reading reading;
    int failure; /* the errno of the reading's fault */

    int ready, timer, watcher;
    uint64_t due_ns;
    uint64_t asked; /* the highest ticket */

    uint64_t failing_since_ns; /* of a file */

    struct secret_command *command;
    uint64_t answering; /* `asked`, when that started */
    uint64_t retry_ns;  /* the pause after its last failure */
    uint64_t repaid_ns; /* when the runs for refreshes are paid for, at one for each gap */
};

static void listen_to(const struct secret_source *source, int fd)
{
    epoll_ctl(source->ready, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN | EPOLLET});
}

static void wake_at(const struct secret_source *source, uint64_t ns)
{
    const struct itimerspec when = {
        .it_value = {(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND) ?: 1}};

    timerfd_settime(source->timer, TFD_TIMER_ABSTIME, &when, NULL);
}

/* Takes over `value`, which is NULL after a failure. Returns whether anything is new. */
static bool publish(struct secret_source *source, char *value, int failure,
                    const struct error *error, uint64_t answered)
{
    struct secret_reading *reading = &source->reading;
    const char *fault = value ? NULL : error->text;
    const bool is_new = !string_equal(reading->value, value) ||
                        !string_equal(reading->fault, fault) || reading->answered != answered;

    secret_free(TAKE(reading->value, value));
    string_set(&reading->fault, fault);
    reading->answered = answered;
    source->failure = failure;
    return is_new;
}

/* A rename over a file or a link changes its count of links, so no directory needs a watch. */
static bool watch_step(const struct path_step *step, void *context)
{
    const struct secret_source *source = context;

    if (step->status && (step->is_last || S_ISLNK(step->status->st_mode)))
        inotify_add_watch(source->watcher, step->path,
                          IN_CLOSE_WRITE | IN_ATTRIB | IN_DELETE_SELF | IN_MOVE_SELF |
                              IN_DONT_FOLLOW);
    return false;
}

static void watch_file(struct secret_source *source)
{
    char events[4096];

    if (source->watcher < 0)
        return;
    while (read(source->watcher, events, sizeof(events)) > 0)
        continue;
    path_walk(secret_spec_file(source->spec), watch_step, source);
}

static bool update_file(struct secret_source *source, uint64_t now)
{
    struct error error;
    char *value = NULL;

    watch_file(source);

    const int result = secret_read_file(source->name, source->spec, source->caller, &value, &error);

    source->failing_since_ns = value ? 0 : source->failing_since_ns ?: now;
    if (!value && source->reading.value && now - source->failing_since_ns < FILE_GRACE_NS) {
        wake_at(source, now + FILE_RETRY_NS);
        return false;
    }
    wake_at(source, now + FILE_INTERVAL_NS);
    return publish(source, value, result, &error, source->asked);
}

static void end_command(struct secret_source *source)
{
    if (!source->command)
        return;
    /* Closing would not do, while a child that another thread has forked has a copy. */
    epoll_ctl(source->ready, EPOLL_CTL_DEL, source->command->process, NULL);
    epoll_ctl(source->ready, EPOLL_CTL_DEL, source->command->output, NULL);
    secret_command_free(TAKE_PTR(source->command));
}

static uint64_t next_run_ns(const struct secret_source *source)
{
    const uint64_t credit_ns = (REFRESH_BURST - 1) * SECRET_REFRESH_GAP_NS;

    if (source->asked == source->reading.answered)
        return source->due_ns;
    return MIN(source->due_ns, source->repaid_ns - MIN(source->repaid_ns, credit_ns));
}

static bool finish_command(struct secret_source *source, char *value, int result,
                           const struct error *error, uint64_t now)
{
    /* A new value is also the answer to those who asked while the command ran. */
    const bool has_rotated = value && !string_equal(value, source->reading.value);

    end_command(source);
    source->retry_ns = value ? 0 : MIN(MAX(2 * source->retry_ns, RETRY_MIN_NS), RETRY_MAX_NS);
    source->due_ns = now + (source->retry_ns ?: COMMAND_INTERVAL_NS);
    return publish(source, value, result, error, has_rotated ? source->asked : source->answering);
}

static int start_command(struct secret_source *source, uint64_t now, struct error *error)
{
    if (source->asked != source->reading.answered)
        source->repaid_ns = MAX(source->repaid_ns, now) + SECRET_REFRESH_GAP_NS;
    source->answering = source->asked;
    source->command = secret_command_start(source->name, source->spec, source->caller, error);
    if (!source->command)
        return -EINVAL;
    listen_to(source, source->command->process);
    listen_to(source, source->command->output);
    return -EAGAIN;
}

static bool update_command(struct secret_source *source, uint64_t now)
{
    struct error error;
    char *value = NULL;
    int result = -EAGAIN;

    if (source->command)
        result = secret_command_poll(source->command, &value, &error);
    else if (now >= next_run_ns(source))
        result = start_command(source, now, &error);

    const bool is_new = result != -EAGAIN && finish_command(source, value, result, &error, now);

    wake_at(source, source->command ? source->command->deadline_ns : next_run_ns(source));
    return is_new;
}

bool secret_source_update(struct secret_source *source)
{
    const uint64_t now = clock_ns(CLOCK_MONOTONIC);
    struct epoll_event events[4];

    epoll_wait(source->ready, events, ARRAY_SIZE(events), 0);
    return secret_spec_file(source->spec) ? update_file(source, now) : update_command(source, now);
}

void secret_source_refresh(struct secret_source *source, uint64_t ticket)
{
    if (ticket <= source->asked)
        return;
    source->asked = ticket;
    wake_at(source, 0);
}

int secret_source_fd(const struct secret_source *source)
{
    return source->ready;
}

const struct secret_reading *secret_source_reading(const struct secret_source *source)
{
    return &source->reading;
}

void secret_source_close(struct secret_source *source)
{
    end_command(source);
    watchers -= source->watcher >= 0;
    closep(&source->watcher);
    closep(&source->timer);
    closep(&source->ready);
    secret_free(source->reading.value);
    free(source->reading.fault);
    free(source->name);
    secret_free(source->spec);
    free(source);
}

int secret_source_start(const char *name, const char *spec, const struct secret_caller *caller,
                        struct secret_source **out, struct error *error)
{
    const char *path = secret_spec_file(spec);

    if (path ? *path != '/' : !secret_spec_command(spec))
        return error_set(error, -EINVAL,
                         "the source of the secret %s must be file:/PATH or command:COMMAND", name);

    CLEANUP(secret_source_closep) struct secret_source *source = xcalloc(1, sizeof(*source));

    *source = (struct secret_source){xstrdup(name), xstrdup(spec), caller, .watcher = -1};
    source->ready = epoll_create1(EPOLL_CLOEXEC);
    source->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (source->ready < 0 || source->timer < 0)
        return error_errno(error, -errno, "cannot follow the secret %s", name);
    if (path && watchers < MAX_WATCHERS)
        source->watcher = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (source->watcher >= 0) {
        watchers++;
        listen_to(source, source->watcher);
    }
    listen_to(source, source->timer);
    wake_at(source, 0);
    *out = TAKE_PTR(source);
    return 0;
}

int secret_source_open(const char *name, const char *spec, const struct secret_caller *caller,
                       int cancel, struct secret_source **out, struct error *error)
{
    CLEANUP(secret_source_closep) struct secret_source *source = NULL;
    const int result = secret_source_start(name, spec, caller, &source, error);

    if (!source)
        return result;
    while (!secret_source_update(source)) {
        struct pollfd fds[] = {{source->ready, POLLIN, 0}, {cancel, POLLIN, 0}};

        if (poll(fds, ARRAY_SIZE(fds), -1) > 0 && fds[1].revents)
            return error_set(error, -ECANCELED, "interrupted while reading the secret %s", name);
    }
    if (source->failure)
        return error_set(error, source->failure, "%s", source->reading.fault);
    *out = TAKE_PTR(source);
    return 0;
}
