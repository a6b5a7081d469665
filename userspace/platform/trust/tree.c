#include "platform/trust/tree.h"

#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"

#define MAX_FILE_BYTES (16 << 20)

DEFINE_CLEANUP(FTS *, fts_close)

static FTS *walk(const char *path)
{
    return fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
                    NULL);
}

static int copy_link(const char *from, const char *to)
{
    char target[PATH_MAX] = "";

    return readlink(from, target, sizeof(target) - 1) < 0 || symlink(target, to) < 0 ? -errno : 0;
}

static int copy_file(const char *from, const char *to, const struct stat *status)
{
    AUTO_FREE char *data = NULL;
    size_t size = 0;
    int result = file_read_at(AT_FDCWD, from, MAX_FILE_BYTES, &data, &size);

    if (result < 0 && result != -EACCES)
        return result;
    result = file_replace(to, data ?: "", size, status->st_mode & ACCESSPERMS);
    /* Only root can give a file away, and only root has other users to care about. */
    if (result == 0 && chown(to, status->st_uid, status->st_gid) < 0 && errno != EPERM &&
        errno != EINVAL)
        return -errno;
    return result;
}

static int copy_entry(const FTSENT *entry, const char *to)
{
    switch (entry->fts_info) {
    case FTS_D:
        return mkdir(to, (entry->fts_statp->st_mode & ACCESSPERMS) | S_IRWXU) < 0 && errno != EEXIST
                   ? -errno
                   : 0;
    case FTS_F:
        return copy_file(entry->fts_path, to, entry->fts_statp);
    case FTS_SL:
        return copy_link(entry->fts_path, to);
    default:
        return 0;
    }
}

int tree_copy(const char *from, const char *to)
{
    CLEANUP(fts_closep) FTS *tree = walk(from);
    int result = tree ? 0 : -errno;

    for (const FTSENT *entry; result == 0 && (entry = fts_read(tree));) {
        AUTO_FREE char *path = xasprintf("%s%s", to, entry->fts_path + strlen(from));

        result = entry->fts_level > FTS_ROOTLEVEL ? copy_entry(entry, path) : 0;
    }
    return result;
}

int tree_empty(const char *path)
{
    CLEANUP(fts_closep) FTS *tree = walk(path);

    if (!tree)
        return -errno;
    for (const FTSENT *entry; (entry = fts_read(tree));)
        if ((entry->fts_info == FTS_F || entry->fts_info == FTS_SL) && unlink(entry->fts_path) < 0)
            return -errno;
    return 0;
}
