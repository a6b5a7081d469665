#include "events/retention.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/duration.h"
#include "base/json.h"
#include "events/archive.h"
#include "events/reader.h"
#include "events/rotated.h"

#define COMPRESSED ".gz"
#define BLOCK_BYTES 65536

#define NICENESS 10

struct limits {
    uint64_t files, ns;
};

struct retention {
    char *path;
    pthread_t thread;
    bool is_joinable;
    atomic_bool is_closing;

    pthread_mutex_t lock; /* guards the rest */
    bool is_running, is_due;
    struct limits limits;
};

/* What follows the number in a name that the daemon gave; NULL for any other file. */
static const char *ending_of(const char *path, const char *name)
{
    const char *digits = name + strlen(path) + 1;

    return rotated_first(path, name) ? digits + strspn(digits, "0123456789") : NULL;
}

static int deflate_file(const struct retention *retention, int source, int target)
{
    AUTO_FREE char *block = xcalloc(1, BLOCK_BYTES);
    gzFile out = gzdopen(fcntl(target, F_DUPFD_CLOEXEC, 0), "w1");
    int result = out ? 0 : -ENOMEM;

    for (ssize_t got; result == 0 && (got = read(source, block, BLOCK_BYTES)) != 0;) {
        if (got < 0 || gzwrite(out, block, (unsigned)got) != got)
            result = errno ? -errno : -EIO;
        else if (retention->is_closing)
            result = -ECANCELED;
    }
    if (out && gzclose(out) != Z_OK && result == 0)
        result = errno ? -errno : -EIO;
    return result;
}

/* The copy takes the original's owner, mode and time, and is on disk before the original goes. */
static int write_compressed(const struct retention *retention, const char *name, const char *draft)
{
    AUTO_CLOSE const int source = open(name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    struct stat status;
    if (source < 0 || fstat(source, &status) < 0)
        return -errno;

    AUTO_CLOSE const int target = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    const int result = target < 0 ? -errno : deflate_file(retention, source, target);
    if (result < 0)
        return result;

    const struct timespec times[] = {status.st_atim, status.st_mtim};
    if (fchown(target, status.st_uid, status.st_gid) < 0 ||
        fchmod(target, status.st_mode & ACCESSPERMS) < 0 || futimens(target, times) < 0 ||
        fsync(target) < 0)
        return -errno;
    return 0;
}

static int compress_file(const struct retention *retention, const char *name)
{
    AUTO_FREE char *draft = xasprintf("%s" ROTATED_DRAFT, name);
    AUTO_FREE char *compressed = xasprintf("%s" COMPRESSED, name);
    int result = write_compressed(retention, name, draft);

    if (result == 0 && (rename(draft, compressed) < 0 || unlink(name) < 0))
        result = -errno;
    if (result < 0)
        unlink(draft);
    if (result < 0 && result != -ECANCELED)
        log_message("cannot compress %s: %s; it stays as it is", name, strerror(-result));
    return result;
}

/* Returns whether it compressed a file. The newest goes first, since it will be kept longest. */
static bool compress_one(const struct retention *retention)
{
    CLEANUP(globfree) glob_t files = rotated_list(retention->path);

    for (size_t i = files.gl_pathc; i-- > 0 && !retention->is_closing;) {
        const char *ending = ending_of(retention->path, files.gl_pathv[i]);

        if (ending && !*ending && compress_file(retention, files.gl_pathv[i]) == 0)
            return true;
    }
    return false;
}

static bool is_older(const char *name, uint64_t age_ns)
{
    struct stat status;

    return lstat(name, &status) == 0 &&
           time(NULL) - status.st_mtime >= (time_t)(age_ns / NS_PER_SECOND);
}

/* A file can exist in two forms, which count as one. Drafts are what a dead daemon left. */
static void delete_excess(const char *path, struct limits limits)
{
    CLEANUP(globfree) glob_t files = rotated_list(path);
    uint64_t count = 0, previous = 0;

    for (size_t i = files.gl_pathc; i-- > 0;) {
        const char *name = files.gl_pathv[i];
        const char *ending = ending_of(path, name);

        if (ending && strcmp(ending, ROTATED_DRAFT) == 0)
            unlink(name);
        if (!ending || (*ending && strcmp(ending, COMPRESSED) != 0))
            continue;
        count += rotated_first(path, name) != previous;
        previous = rotated_first(path, name);
        if ((limits.files && count > limits.files) || (limits.ns && is_older(name, limits.ns)))
            unlink(name);
    }
}

static void delete_unused_policies(const char *path)
{
    CLEANUP(eventreader_closep) struct eventreader *reader = NULL;
    struct error error;
    const char *line =
        eventreader_open(path, 0, &reader, &error) == 0 ? eventreader_next(reader) : NULL;
    AUTO_JSON json_t *oldest = line ? json_loads(line, JSON_ALLOW_NUL, NULL) : NULL;
    int64_t ns;

    if (json_text(oldest, "time") && duration_parse_rfc3339(json_text(oldest, "time"), &ns) == 0)
        archive_delete_unused((uint64_t)ns);
}

static bool begin_round(struct retention *retention, bool has_more, struct limits *limits)
{
    pthread_mutex_lock(&retention->lock);

    const bool begins = (TAKE(retention->is_due, false) || has_more) && !retention->is_closing;

    retention->is_running = begins;
    *limits = retention->limits;
    pthread_mutex_unlock(&retention->lock);
    return begins;
}

/* A round deletes, and then compresses one file, so the limits hold even when it falls behind. */
static void *work(void *context)
{
    struct retention *retention = context;
    struct limits limits;

    setpriority(PRIO_PROCESS, (id_t)gettid(), NICENESS);
    for (bool more = false; begin_round(retention, more, &limits); more = compress_one(retention)) {
        delete_excess(retention->path, limits);
        delete_unused_policies(retention->path);
    }
    return NULL;
}

static void join(struct retention *retention)
{
    if (TAKE(retention->is_joinable, false))
        pthread_join(retention->thread, NULL);
}

/* Signals are for the loop, so the thread starts with all of them blocked. */
static int start(struct retention *retention)
{
    sigset_t all, before;

    join(retention);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    const int result = -pthread_create(&retention->thread, NULL, work, retention);

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (result < 0)
        log_message("cannot compress or delete rotated files: %s", strerror(-result));
    return result;
}

void retention_apply(struct retention *retention, uint64_t keep_files, uint64_t keep_ns)
{
    pthread_mutex_lock(&retention->lock);
    retention->limits = (struct limits){keep_files, keep_ns};
    retention->is_due = true;
    if (!retention->is_running)
        retention->is_running = retention->is_joinable = start(retention) == 0;
    pthread_mutex_unlock(&retention->lock);
}

struct retention *retention_open(const char *path)
{
    struct retention *retention = xcalloc(1, sizeof(*retention));

    retention->path = xstrdup(path);
    pthread_mutex_init(&retention->lock, NULL);
    return retention;
}

void retention_close(struct retention *retention)
{
    retention->is_closing = true;
    join(retention);
    pthread_mutex_destroy(&retention->lock);
    free(retention->path);
    free(retention);
}
