/*
 * egressctl-podman ID DIRECTORY... prints Podman's record of a container, from the first database
 * in those directories that has one, or else the reason. It is a program of its own for SQLite.
 */
#include <fcntl.h>
#include <sqlite3.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "platform/podman/bolt.h"

/* For Podman's own transactions to end. */
#define PATIENCE_SECONDS 60

DEFINE_CLEANUP(sqlite3 *, sqlite3_close)
DEFINE_CLEANUP(sqlite3_stmt *, sqlite3_finalize)

static int print_from_sqlite(const char *directory, const char *id, struct error *error)
{
    AUTO_FREE char *path = xasprintf("%s/db.sql", directory);
    CLEANUP(sqlite3_closep) sqlite3 *database = NULL;
    CLEANUP(sqlite3_finalizep) sqlite3_stmt *query = NULL;

    if (access(path, F_OK) < 0)
        return -ENOENT;

    const int status =
        sqlite3_open_v2(path, &database, SQLITE_OPEN_READONLY, NULL)
            ?: sqlite3_busy_timeout(database, PATIENCE_SECONDS * 1000)
            ?: sqlite3_prepare_v2(database, "SELECT JSON FROM ContainerConfig WHERE ID = ?", -1, &query, NULL)
            ?: sqlite3_bind_text(query, 1, id, -1, SQLITE_STATIC)
            ?: sqlite3_step(query);

    if (status == SQLITE_DONE)
        return -ENOENT;
    if (status != SQLITE_ROW)
        return error_set(error, -EIO, "cannot read %s: %s", path, sqlite3_errmsg(database));
    fputs((const char *)sqlite3_column_text(query, 0) ?: "", stdout);
    return 0;
}

static int print_from_bolt(const char *directory, const char *id, struct error *error)
{
    AUTO_FREE char *path = xasprintf("%s/bolt_state.db", directory);
    AUTO_CLOSE const int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct bolt_bytes record;
    struct stat status;

    if (fd < 0 && errno == ENOENT)
        return -ENOENT;
    if (fd < 0 || flock(fd, LOCK_SH) < 0 || fstat(fd, &status) < 0)
        return error_errno(error, -errno, "cannot read %s", path);

    void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_SHARED, fd, 0);
    if (data == MAP_FAILED)
        return error_errno(error, -errno, "cannot read %s", path);

    const int result = bolt_find((struct bolt_bytes){data, (size_t)status.st_size},
                                 (const char *[]){"ctr", id, "config", NULL}, &record);
    if (result == 0)
        fwrite(record.data, 1, record.size, stdout);
    munmap(data, (size_t)status.st_size);
    return result == -EBADMSG ? error_set(error, result, "%s is damaged", path) : result;
}

int main(int argc, char **argv)
{
    struct error error = {"no database of Podman's beside its storage has the container"};

    alarm(2 * PATIENCE_SECONDS);
    for (int i = 2; i < argc; i++)
        if (print_from_sqlite(argv[i], argv[1], &error) == 0 ||
            print_from_bolt(argv[i], argv[1], &error) == 0)
            return EXIT_SUCCESS;
    fputs(error.text, stdout);
    return EXIT_FAILURE;
}
