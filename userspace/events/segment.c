#include "events/segment.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/alloc.h"
#include "events/record.h"

#define READ_BYTES 16384

struct segment {
    int fd;
    gzFile compressed; /* NULL for a plain file */
    uint64_t first;
    off_t first_offset; /* of that event's line */
    bool was_emptied;

    char *buffer;
    size_t capacity, filled, used;
    off_t offset; /* of the buffer */
};

/* 0 for a line that is not an event. */
static uint64_t seq_of(const char *line)
{
    const size_t length = strlen(RECORD_PREFIX);

    return strncmp(line, RECORD_PREFIX, length) == 0 ? strtoull(line + length, NULL, 10) : 0;
}

static uint64_t seq_at(int fd, off_t offset)
{
    char head[sizeof(RECORD_PREFIX "18446744073709551615")] = {0};

    return pread(fd, head, sizeof(head) - 1, offset) > 0 ? seq_of(head) : 0;
}

/* A partial line is read afresh each time: the next daemon may cut it off and write another. */
static ssize_t read_plain(struct segment *segment)
{
    const ssize_t got = pread(segment->fd, segment->buffer, segment->capacity, segment->offset);

    if (segment->first && seq_at(segment->fd, segment->first_offset) != segment->first)
        segment->was_emptied = true;
    return segment->was_emptied ? 0 : got;
}

/* Drops the lines that were used, and returns whether there is more to look at. */
static bool refill(struct segment *segment)
{
    const size_t kept = segment->filled - segment->used;

    if (kept == segment->capacity) {
        segment->capacity = 2 * kept > READ_BYTES ? 2 * kept : READ_BYTES;
        segment->buffer = xreallocarray(segment->buffer, segment->capacity, 1);
    }
    memmove(segment->buffer, segment->buffer + segment->used, kept);
    segment->offset += (off_t)TAKE(segment->used, 0);

    const size_t start = segment->compressed ? kept : 0;
    const ssize_t got = segment->compressed ? gzread(segment->compressed, segment->buffer + start,
                                                     (unsigned)(segment->capacity - start))
                                            : read_plain(segment);

    segment->filled = start + (got > 0 ? (size_t)got : 0);
    return segment->filled == segment->capacity || memchr(segment->buffer, '\n', segment->filled);
}

/* Leaves `used` at the start of the next event, and returns that line's newline. */
static char *find_event(struct segment *segment)
{
    for (;;) {
        char *newline =
            segment->used < segment->filled
                ? memchr(segment->buffer + segment->used, '\n', segment->filled - segment->used)
                : NULL;

        if (newline && seq_of(segment->buffer + segment->used))
            return newline;
        if (newline)
            segment->used = (size_t)(newline + 1 - segment->buffer);
        else if (!refill(segment))
            return NULL;
    }
}

const char *segment_next(struct segment *segment, uint64_t *seq)
{
    char *newline = find_event(segment);
    if (!newline)
        return NULL;

    const char *line = segment->buffer + segment->used;

    *newline = '\0';
    segment->used = (size_t)(newline + 1 - segment->buffer);
    *seq = seq_of(line);
    return line;
}

static int open_compressed(struct segment *segment)
{
    char magic[2];

    if (pread(segment->fd, magic, sizeof(magic), 0) != sizeof(magic) ||
        memcmp(magic, "\x1f\x8b", sizeof(magic)) != 0)
        return 0;
    segment->compressed = gzdopen(segment->fd, "r");
    return segment->compressed ? 0 : -ENOMEM;
}

/* A newer build wrote the last line, or in a compressed file the first. */
static bool is_newer(const struct segment *segment)
{
    char head[sizeof(RECORD_OPENING "4294967295")] = {0};

    if (segment->compressed) {
        gzread(segment->compressed, head, sizeof(head) - 1);
        gzrewind(segment->compressed);
    } else {
        const off_t end = segment_line_start(segment->fd, lseek(segment->fd, 0, SEEK_END));

        if (pread(segment->fd, head, sizeof(head) - 1, segment_line_start(segment->fd, end - 1)) <
            0)
            return false;
    }
    return strncmp(head, RECORD_OPENING, strlen(RECORD_OPENING)) == 0 &&
           strtoul(head + strlen(RECORD_OPENING), NULL, 10) > strtoul(RECORD_SCHEMA, NULL, 10);
}

int segment_open_file(const char *path)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

    return fd < 0 ? -errno : fd;
}

int segment_open(int fd, struct segment **segment)
{
    if (fd < 0)
        return fd;

    CLEANUP(segment_closep) struct segment *opened = xcalloc(1, sizeof(*opened));
    opened->fd = fd;

    const int result = open_compressed(opened);
    if (result < 0)
        return result;
    if (is_newer(opened))
        return -EPROTO;
    if (!find_event(opened))
        return -ENODATA;
    opened->first = seq_of(opened->buffer + opened->used);
    opened->first_offset = opened->offset + (off_t)opened->used;
    *segment = TAKE_PTR(opened);
    return 0;
}

void segment_close(struct segment *segment)
{
    if (!segment)
        return;
    if (segment->compressed)
        gzclose(segment->compressed);
    else
        close(segment->fd);
    free(segment->buffer);
    free(segment);
}

uint64_t segment_first(const struct segment *segment)
{
    return segment->first;
}

off_t segment_line_start(int fd, off_t end)
{
    char block[4096];

    while (end > 0) {
        const off_t start = end > (off_t)sizeof(block) ? end - (off_t)sizeof(block) : 0;
        const ssize_t got = pread(fd, block, (size_t)(end - start), start);
        if (got < 0)
            return -errno;

        const char *newline = memrchr(block, '\n', (size_t)got);
        if (newline)
            return start + (newline - block) + 1;
        end = start;
    }
    return 0;
}

static void seek_last_event(struct segment *segment)
{
    off_t start = segment_line_start(segment->fd, lseek(segment->fd, 0, SEEK_END));

    do
        start = segment_line_start(segment->fd, start - 1);
    while (start > 0 && !seq_at(segment->fd, start));
    if (start > 0) {
        segment->offset = start;
        segment->filled = segment->used = 0;
    }
}

uint64_t segment_skip_all(struct segment *segment)
{
    uint64_t seq = segment->first;

    if (!segment->compressed)
        seek_last_event(segment);
    while (segment_next(segment, &seq))
        continue;
    return seq;
}

bool segment_is_file(const struct segment *segment, int fd)
{
    struct stat own, named;

    return fstat(segment->fd, &own) == 0 && fstat(fd, &named) == 0 && own.st_dev == named.st_dev &&
           own.st_ino == named.st_ino;
}

bool segment_was_emptied(const struct segment *segment)
{
    return segment->was_emptied;
}
