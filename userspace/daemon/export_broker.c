#include "daemon/export_broker.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/message.h"
#include "base/paths.h"
#include "events/rotated.h"

#define JOURNAL_SOCKET "/run/systemd/journal/socket"

struct export_broker {
    int socket; /* negative while no thread runs */
    pthread_t thread;

    pthread_mutex_t lock; /* for the rest; never held across a system call */
    char *otlp_files[OTLP_FILE_COUNT];
    struct sockaddr_un sockets[SINK_COUNT];
    struct sink_status sinks[SINK_COUNT];
    uint64_t cursors[SINK_COUNT];
    bool has_cursor[SINK_COUNT];
};

static char *cursor_path(enum sink_kind kind)
{
    return xasprintf("%s/%s.cursor", paths_get()->logs, sink_name(kind));
}

/* A failure, as on a full disk, only means that a restart repeats more events. */
static uint64_t store_cursor(enum sink_kind kind, uint64_t cursor)
{
    AUTO_FREE char *path = cursor_path(kind);
    AUTO_FREE char *text = xasprintf("%" PRIu64 "\n", cursor);

    file_replace(path, text, strlen(text), 0600);
    return cursor;
}

static uint64_t load_cursor(enum sink_kind kind, uint64_t newest)
{
    AUTO_FREE char *path = cursor_path(kind);
    AUTO_FREE char *text = NULL;
    char *end = NULL;
    const int result = file_read_at(AT_FDCWD, path, 64, &text, NULL);
    const uint64_t cursor = result == 0 ? strtoull(text, &end, 10) : 0;

    if (result == -ENOENT)
        return store_cursor(kind, newest);
    if (end && end != text && !end[strspn(end, " \r\n")] && cursor <= newest)
        return cursor;
    log_message("%s is no place in the events, so the sink starts with the oldest", path);
    return store_cursor(kind, 0);
}

/* A directory's descriptor would lead to other files, and a pipe's could block. */
static int open_regular(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    return S_ISREG(status.st_mode) ? TAKE_FD(fd) : -ENODATA;
}

static int open_events(const char *name)
{
    if (strncmp(name, EXPORT_EVENTS, strlen(EXPORT_EVENTS)) != 0 || strchr(name, '/'))
        return -EPERM;

    AUTO_FREE char *path = xasprintf("%s%s", paths_get()->events, name + strlen(EXPORT_EVENTS));
    return open_regular(path);
}

static int open_otlp_file(struct export_broker *broker, uint32_t file)
{
    pthread_mutex_lock(&broker->lock);
    AUTO_FREE char *path = xstrdup(broker->otlp_files[file] ?: "");
    pthread_mutex_unlock(&broker->lock);
    return open_regular(path);
}

static int connect_sink(struct export_broker *broker, uint32_t kind)
{
    pthread_mutex_lock(&broker->lock);
    const struct sockaddr_un address = broker->sockets[kind];
    pthread_mutex_unlock(&broker->lock);

    if (address.sun_family != AF_UNIX)
        return -EPERM;

    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
        return -errno;
    return TAKE_FD(fd);
}

static void note_progress(struct export_broker *broker, const struct sink_progress *progress)
{
    struct sink_status *sink = &broker->sinks[progress->kind];
    uint64_t *cursor = &broker->cursors[progress->kind];

    pthread_mutex_lock(&broker->lock);
    const bool has_moved = broker->has_cursor[progress->kind] && progress->cursor > *cursor;
    if (has_moved)
        *cursor = progress->cursor;
    sink->delivered += progress->delivered;
    sink->dropped += progress->dropped;
    sink->is_failing = progress->has_failed;
    sink->failures += sink->is_failing;
    pthread_mutex_unlock(&broker->lock);
    if (has_moved)
        store_cursor(progress->kind, progress->cursor);
}

static int send_list(int socket)
{
    CLEANUP(globfree) glob_t files = rotated_list(paths_get()->events);
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    for (size_t i = 0; i < files.gl_pathc; i++)
        fprintf(out, EXPORT_EVENTS "%s%c", files.gl_pathv[i] + strlen(paths_get()->events), '\0');

    AUTO_FREE char *names = text_stream_close(&stream);
    return message_send(socket, &(struct message){.size = stream.size, .data = names});
}

/* Takes `opened`, a descriptor or a negative errno. */
static int send_opened(int socket, int opened)
{
    AUTO_CLOSE int fd = opened;

    return message_send(socket, fd < 0 ? &(struct message){.type = (uint32_t)-fd}
                                       : &(struct message){.fd_count = 1, .fds = &fd});
}

static int answer(struct export_broker *broker, const struct message *call)
{
    const uint32_t *index = MESSAGE_AS(call, uint32_t);
    const struct sink_progress *progress = MESSAGE_AS(call, struct sink_progress);

    if (call->type == EXPORT_LIST_EVENTS)
        return send_list(broker->socket);
    if (call->type == EXPORT_OPEN_EVENTS)
        return send_opened(broker->socket, open_events(call->data));
    if (call->type == EXPORT_OPEN_OTLP && index && *index < OTLP_FILE_COUNT)
        return send_opened(broker->socket, open_otlp_file(broker, *index));
    if (call->type == EXPORT_CONNECT && index && *index < SINK_COUNT)
        return send_opened(broker->socket, connect_sink(broker, *index));
    if (call->type != EXPORT_PROGRESS || !progress || progress->kind >= SINK_COUNT)
        return -EBADMSG;
    note_progress(broker, progress);
    return message_send(broker->socket, &(struct message){0});
}

static void *serve(void *context)
{
    struct export_broker *broker = context;

    for (int result = 0; result == 0;) {
        CLEANUP(message_clear) struct message call = {0};

        result = message_receive(broker->socket, (struct message_limits){.size = NAME_MAX}, &call);
        if (result == 0)
            result = answer(broker, &call);
    }

    /* The worker then ends, and is replaced. */
    shutdown(broker->socket, SHUT_RDWR);
    return NULL;
}

int export_broker_start(struct export_broker *broker)
{
    sigset_t all, before;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    broker->socket = ends[0];
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int failure = pthread_create(&broker->thread, NULL, serve, broker);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure == 0)
        return ends[1];
    close(TAKE_FD(broker->socket));
    close(ends[1]);
    return -failure;
}

void export_broker_stop(struct export_broker *broker)
{
    if (broker->socket < 0)
        return;
    shutdown(broker->socket, SHUT_RDWR);
    pthread_join(broker->thread, NULL);
    close(TAKE_FD(broker->socket));
}

struct export_broker *export_broker_open(void)
{
    struct export_broker *broker = xcalloc(1, sizeof(*broker));

    broker->socket = -1;
    pthread_mutex_init(&broker->lock, NULL);
    return broker;
}

void export_broker_close(struct export_broker *broker)
{
    for (size_t i = 0; i < OTLP_FILE_COUNT; i++)
        free(broker->otlp_files[i]);
    free(broker);
}

void export_broker_configure(struct export_broker *broker, const struct sink_settings *settings,
                             const bool is_on[SINK_COUNT], uint64_t newest)
{
    for (size_t kind = 0; kind < SINK_COUNT; kind++) {
        const bool is_new = is_on[kind] && !broker->has_cursor[kind];
        const uint64_t cursor = is_new ? load_cursor(kind, newest) : 0;

        pthread_mutex_lock(&broker->lock);
        broker->sinks[kind].is_on = is_on[kind];
        if (is_new) {
            broker->cursors[kind] = cursor;
            broker->has_cursor[kind] = true;
        }
        pthread_mutex_unlock(&broker->lock);
    }

    pthread_mutex_lock(&broker->lock);
    for (size_t i = 0; i < OTLP_FILE_COUNT; i++) {
        free(broker->otlp_files[i]);
        broker->otlp_files[i] = settings->otlp_files[i] ? xstrdup(settings->otlp_files[i]) : NULL;
    }
    broker->sockets[SINK_JOURNAL] =
        (struct sockaddr_un){settings->journal ? AF_UNIX : AF_UNSPEC, JOURNAL_SOCKET};
    memcpy(&broker->sockets[SINK_SYSLOG], &settings->syslog.address, sizeof(struct sockaddr_un));
    pthread_mutex_unlock(&broker->lock);
}

void export_broker_cursors(struct export_broker *broker, uint64_t cursors[SINK_COUNT])
{
    pthread_mutex_lock(&broker->lock);
    memcpy(cursors, broker->cursors, sizeof(broker->cursors));
    pthread_mutex_unlock(&broker->lock);
}

void export_broker_status(struct export_broker *broker, uint64_t newest,
                          struct sink_status sinks[SINK_COUNT])
{
    pthread_mutex_lock(&broker->lock);
    for (size_t i = 0; i < SINK_COUNT; i++) {
        sinks[i] = broker->sinks[i];
        sinks[i].lag = newest > broker->cursors[i] ? newest - broker->cursors[i] : 0;
    }
    pthread_mutex_unlock(&broker->lock);
}
