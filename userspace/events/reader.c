#include "events/reader.h"

#include <sys/stat.h>
#include <sys/timerfd.h>

#include "events/tail.h"
#include "util/alloc.h"
#include "util/clock.h"

/*
 * A timer and not inotify: every `run` has a reader, root gets only 128 inotify instances by
 * default, and each event would wake them all.
 */
#define POLL_NS (50 * NS_PER_MS)

struct eventreader {
    char *path;
    FILE *file; /* NULL until it exists */
    off_t offset;
    int timer;
    char *line;
    size_t capacity;
};

static int open_timer(void)
{
    const struct itimerspec period = {{.tv_nsec = POLL_NS}, {.tv_nsec = POLL_NS}};
    AUTO_CLOSE int fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);

    return fd < 0 || timerfd_settime(fd, 0, &period, NULL) < 0 ? -errno : TAKE_FD(fd);
}

int eventreader_open(const char *path, bool from_end, struct eventreader **reader,
                     struct error *error)
{
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    if (!file && errno != ENOENT)
        return error_errno(error, -errno, "cannot read %s", path);

    const off_t offset = file && from_end ? tail_end_of_lines(fileno(file)) : 0;
    if (offset < 0 || (file && fseeko(file, offset, SEEK_SET) < 0))
        return error_errno(error, offset < 0 ? (int)offset : -errno, "cannot read %s", path);

    const int timer = open_timer();
    if (timer < 0)
        return error_errno(error, timer, "cannot create a timer");

    *reader = xcalloc(1, sizeof(**reader));
    **reader = (struct eventreader){
        .path = xstrdup(path), .file = TAKE_PTR(file), .offset = offset, .timer = timer};
    return 0;
}

void eventreader_close(struct eventreader *reader)
{
    if (!reader)
        return;
    fclosep(&reader->file);
    close(reader->timer);
    free(reader->line);
    free(reader->path);
    free(reader);
}

/* Forgets a partial line: it will be finished, or cut off by the next daemon. */
static void rewind_to_line(struct eventreader *reader)
{
    struct stat status;

    if (fstat(fileno(reader->file), &status) == 0 && status.st_size < reader->offset)
        reader->offset = 0; /* someone emptied the file */
    clearerr(reader->file);
    fseeko(reader->file, reader->offset, SEEK_SET);
    fflush(reader->file);
}

const char *eventreader_next(struct eventreader *reader)
{
    if (!reader->file)
        reader->file = fopen(reader->path, "re");

    const ssize_t length =
        reader->file ? getline(&reader->line, &reader->capacity, reader->file) : -1;
    if (length > 0 && reader->line[length - 1] == '\n') {
        reader->offset += length;
        reader->line[length - 1] = '\0';
        return reader->line;
    }
    if (reader->file)
        rewind_to_line(reader);

    uint64_t ticks;
    while (read(reader->timer, &ticks, sizeof(ticks)) > 0)
        continue;
    return NULL;
}

int eventreader_fd(const struct eventreader *reader)
{
    return reader->timer;
}
