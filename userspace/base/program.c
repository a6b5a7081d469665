#include "base/program.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"

#define SELF "/proc/self/exe"
#define MAX_PROGRAM_BYTES ((size_t)1 << 30)

static int make_copy(struct error *error)
{
    char place[] = PROGRAM_COPY;
    const char *directory = dirname(place);
    const mode_t mask = umask(022);
    AUTO_FREE char *bytes = NULL;
    size_t size = 0;
    int result = file_make_directory(directory, 0755);
    AUTO_FREE char *weak = result == 0 ? path_weak_part(directory, NULL) : NULL;

    if (result == 0 && !weak)
        result = file_read_at(AT_FDCWD, SELF, MAX_PROGRAM_BYTES, &bytes, &size);
    if (result == 0 && !weak)
        result = file_replace(PROGRAM_COPY, bytes, size, 0755);
    umask(mask);
    if (weak)
        return error_set(
            error, -EPERM,
            "another user can replace this program, and also %s, where its copy would go; install egressctl",
            weak);
    return result < 0 ? error_errno(error, result, "cannot copy this program to " PROGRAM_COPY) : 0;
}

int program_trusted_path(char **path, struct error *error)
{
    AUTO_FREE char *own = realpath(SELF, NULL);
    AUTO_FREE char *weak = own ? path_weak_part(own, NULL) : NULL;

    if (own && !weak) {
        *path = TAKE_PTR(own);
        return 0;
    }

    const int result = make_copy(error);
    if (result == 0)
        *path = xstrdup(PROGRAM_COPY);
    return result;
}

char *program_sibling(const char *name)
{
    char own[PATH_MAX] = "";

    /* Not realpath(), which fails once an upgrade has replaced the file. */
    if (readlink(SELF, own, sizeof own - 1) < 0)
        return xasprintf("/usr/libexec/egressctl/%s", name);

    char *directory = dirname(own);
    AUTO_FREE char *beside = xasprintf("%s/%s", directory, name);

    if (access(beside, F_OK) == 0)
        return TAKE_PTR(beside);
    return xasprintf("%s/libexec/egressctl/%s", dirname(directory), name);
}
