#include "events/log.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "events/tail.h"
#include "util/alloc.h"

#define FILE_MODE 0640

/* A burst is written in pieces of this size, without waiting for the loop. */
#define BATCH_BYTES ((size_t)256 << 10)

/* While the file refuses writes, this much waits in memory. The rest is counted as lost. */
#define BACKLOG_BYTES ((size_t)8 << 20)

static const struct timeval retry_interval = {.tv_sec = 1};

struct eventlog {
    char *path;
    int fd;
    char host[HOST_NAME_MAX + 1];
    uint64_t seq; /* of the last line that was formatted */
    struct evbuffer *pending;
    struct event *flusher;
    int failure; /* of the last write */
    uint64_t lost;
};

static int write_pending(struct eventlog *log)
{
    while (evbuffer_get_length(log->pending) > 0)
        if (evbuffer_write(log->pending, log->fd) < 0 && errno != EINTR)
            return -errno;
    return 0;
}

void eventlog_flush(struct eventlog *log)
{
    int result = write_pending(log);

    if (result == 0 && log->lost) {
        const struct record lost = {.type = RECORD_LOST, .count = TAKE(log->lost, 0)};

        record_format(&lost, ++log->seq, log->host, log->pending);
        result = write_pending(log);
    }
    if (result < 0 && !log->failure)
        log_message("cannot write to %s: %s; enforcement goes on", log->path, strerror(-result));
    if (result == 0 && log->failure)
        log_message("writing to %s again", log->path);
    if (result < 0)
        evtimer_add(log->flusher, &retry_interval);
    log->failure = result;
}

int eventlog_failure(const struct eventlog *log)
{
    return log->failure;
}

void eventlog_append(struct eventlog *log, const struct record *record)
{
    /* Changes are rare, and the decisions make no sense without them, so they may use more. */
    const size_t limit = record->count ? BACKLOG_BYTES : 2 * BACKLOG_BYTES;

    if (log->failure && evbuffer_get_length(log->pending) >= limit) {
        log->lost += record->count ? record->count : 1;
        return;
    }
    record_format(record, ++log->seq, log->host, log->pending);
    if (log->failure)
        return;
    if (evbuffer_get_length(log->pending) >= BATCH_BYTES)
        eventlog_flush(log);
    else
        event_active(log->flusher, EV_TIMEOUT, 0);
}

static void on_flush(evutil_socket_t fd, short what, void *log)
{
    (void)fd;
    (void)what;
    eventlog_flush(log);
}

static int open_file(const char *path)
{
    const int flags = O_RDWR | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NOFOLLOW;
    AUTO_CLOSE int fd = open(path, flags | O_CREAT | O_EXCL, FILE_MODE);

    /* A new file gets its mode whatever the umask. An old one keeps what its owner gave it. */
    if (fd >= 0 && fchmod(fd, FILE_MODE) < 0)
        return -errno;
    if (fd < 0 && errno == EEXIST)
        fd = open(path, flags);
    return fd < 0 ? -errno : TAKE_FD(fd);
}

/* Removes what a crash left of the last line. Returns the file's size or a negative errno. */
static off_t repair(int fd)
{
    const off_t end = tail_end_of_lines(fd);

    if (end >= 0 && end < lseek(fd, 0, SEEK_END) && ftruncate(fd, end) < 0)
        return -errno;
    return end;
}

int eventlog_open(struct event_base *loop, const char *path, struct eventlog **log,
                  struct error *error)
{
    AUTO_CLOSE int fd = open_file(path);
    if (fd < 0)
        return error_errno(error, fd, "cannot open %s", path);

    const off_t end = repair(fd);
    if (end < 0)
        return error_errno(error, (int)end, "cannot repair the last line of %s", path);

    struct eventlog *opened = xcalloc(1, sizeof(*opened));

    opened->path = xstrdup(path);
    opened->seq = tail_last_seq(fd, end);
    opened->fd = TAKE_FD(fd);
    opened->pending = evbuffer_new();
    opened->flusher = evtimer_new(loop, on_flush, opened);
    gethostname(opened->host, sizeof(opened->host) - 1);
    *log = opened;
    return 0;
}

void eventlog_close(struct eventlog *log)
{
    if (!log)
        return;
    eventlog_flush(log);
    if (log->failure)
        log_message("%zu bytes of events never reached %s", evbuffer_get_length(log->pending),
                    log->path);
    event_free(log->flusher);
    evbuffer_free(log->pending);
    close(log->fd);
    free(log->path);
    free(log);
}
