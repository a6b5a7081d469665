#include "events/archive.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/paths.h"
#include "events/rotated.h"

#define FILE_MODE 0640
#define DIGEST_LENGTH 64
#define ENDING ".policy"

/* Keeps a policy from being touched between the look at its time and its deletion. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

char *archive_path(const char *digest)
{
    return xasprintf("%s/%s" ENDING, paths_get()->logs, strchr(digest, ':') + 1);
}

/* The time is given, because the kernel's own would come from a clock that lags the events'. */
int archive_touch(const char *digest)
{
    AUTO_FREE char *path = archive_path(digest);
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {0}};

    clock_gettime(CLOCK_REALTIME, &times[1]);
    pthread_mutex_lock(&lock);

    const int result = utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;

    pthread_mutex_unlock(&lock);
    return result;
}

int archive_store(const char *digest, const char *text)
{
    if (archive_touch(digest) == 0)
        return 0;

    AUTO_FREE char *path = archive_path(digest);
    const int result = file_replace(path, text, strlen(text), FILE_MODE);

    if (result < 0)
        log_message("cannot write %s: %s; enforcement goes on", path, strerror(-result));
    return result < 0 ? result : archive_touch(digest);
}

static bool is_stored_policy(const char *name)
{
    return strspn(name, "0123456789abcdef") == DIGEST_LENGTH &&
           strcmp(name + DIGEST_LENGTH, ENDING) == 0;
}

void archive_delete_unused(uint64_t before_ns)
{
    AUTO_FREE char *directory = xasprintf("%s/", paths_get()->logs);
    CLEANUP(globfree) glob_t files = rotated_list(directory);

    for (size_t i = 0; i < files.gl_pathc; i++) {
        const char *path = files.gl_pathv[i];
        struct stat status;

        pthread_mutex_lock(&lock);
        /* In whole seconds, since some file systems keep no more. */
        if (is_stored_policy(path + strlen(directory)) && lstat(path, &status) == 0 &&
            status.st_mtime < (time_t)(before_ns / NS_PER_SECOND))
            unlink(path);
        pthread_mutex_unlock(&lock);
    }
}
