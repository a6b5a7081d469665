#include "events/tail.h"

#include <string.h>
#include <sys/stat.h>

#include "events/record.h"

/* The offset just past the last newline before `end`, 0 if there is none, or a negative errno. */
static off_t line_start(int fd, off_t end)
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

off_t tail_end_of_lines(int fd)
{
    struct stat status;

    return fstat(fd, &status) < 0 ? -errno : line_start(fd, status.st_size);
}

uint64_t tail_last_seq(int fd, off_t end)
{
    while (end > 0) {
        char head[sizeof(RECORD_PREFIX "18446744073709551615")] = {0};

        end = line_start(fd, end - 1);
        if (end >= 0 && pread(fd, head, sizeof(head) - 1, end) > 0 &&
            strncmp(head, RECORD_PREFIX, strlen(RECORD_PREFIX)) == 0)
            return strtoull(head + strlen(RECORD_PREFIX), NULL, 10);
    }
    return 0;
}
