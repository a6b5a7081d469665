#include "base/file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"

int file_read_all(int fd, size_t limit, char **data, size_t *size)
{
    size_t capacity = 4096, used = 0;
    AUTO_FREE char *buffer = xreallocarray(NULL, capacity + 1, 1);

    for (;;) {
        const ssize_t got = read(fd, buffer + used, capacity - used);

        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            return -errno;
        if (got == 0)
            break;
        used += (size_t)got;
        if (used > limit)
            return -EFBIG;
        if (used == capacity) {
            capacity *= 2;
            buffer = xreallocarray(buffer, capacity + 1, 1);
        }
    }
    buffer[used] = '\0';
    *data = TAKE_PTR(buffer);
    if (size)
        *size = used;
    return 0;
}

int file_read_at(int directory, const char *path, size_t limit, char **data, size_t *size)
{
    AUTO_CLOSE const int fd = openat(directory, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

    return fd < 0 ? -errno : file_read_all(fd, limit, data, size);
}

int file_write_all(int fd, const void *data, size_t size)
{
    for (const char *next = data; size > 0;) {
        const ssize_t written = write(fd, next, size);

        if (written < 0 && errno == EINTR)
            continue;
        if (written < 0)
            return -errno;
        next += written;
        size -= (size_t)written;
    }
    return 0;
}

int file_write_at(int directory, const char *path, const char *text)
{
    AUTO_CLOSE const int fd = openat(directory, path, O_WRONLY | O_CLOEXEC);

    return fd < 0 ? -errno : file_write_all(fd, text, strlen(text));
}

int file_replace(const char *path, const void *data, size_t size, mode_t mode)
{
    AUTO_FREE char *temporary = xasprintf("%s.new", path);
    AUTO_CLOSE const int fd =
        open(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);
    if (fd < 0)
        return -errno;

    int result = file_write_all(fd, data, size);
    if (result == 0 && rename(temporary, path) < 0)
        result = -errno;
    if (result < 0)
        unlink(temporary);
    return result;
}

int file_make_directory(const char *path, mode_t mode)
{
    AUTO_FREE char *copy = xstrdup(path);

    for (char *slash = strchr(copy, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (*copy && mkdir(copy, 0755) < 0 && errno != EEXIST)
            return -errno;
        *slash = '/';
    }
    return mkdir(path, mode) < 0 && errno != EEXIST ? -errno : 0;
}
