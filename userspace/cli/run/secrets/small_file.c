#include "cli/run/secrets/small_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/file.h"

char *small_file_read(const char *path, size_t limit)
{
    AUTO_CLOSE const int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    AUTO_FREE char *text = NULL;
    struct stat status;
    size_t size;

    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
        (size_t)status.st_size > limit || file_read_all(fd, limit, &text, &size) < 0)
        return NULL;
    return strlen(text) == size ? TAKE_PTR(text) : NULL;
}
