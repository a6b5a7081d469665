#include "cli/run/secrets/source_file.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/path.h"

struct search {
    uid_t workload;
    char *directory, *real;
    bool has_workloads_link;
};

static void search_clear(struct search *search)
{
    free(search->directory);
    free(search->real);
}

static bool visit(const struct path_step *step, void *context)
{
    struct search *search = context;

    if (step->status && S_ISLNK(step->status->st_mode))
        search->has_workloads_link |= step->status->st_uid == search->workload;
    free(TAKE(search->directory, xstrdup(step->directory)));
    free(TAKE(search->real, xstrdup(step->path)));
    return false;
}

struct source_file source_file_at(const char *path, uid_t workload)
{
    CLEANUP(search_clear) struct search search = {.workload = workload};
    struct source_file file = {.given = xstrdup(path), .workload = workload, .directory = -1};
    struct stat status;

    if (path_walk(path, visit, &search) == 0 && search.real)
        file.directory = path_open_without_links(AT_FDCWD, search.directory);
    file.real = xstrdup(file.directory >= 0 ? search.real : path);
    file.path = search.has_workloads_link ? file.real : file.given;
    file.is_workloads = lstat(file.real, &status) == 0 && status.st_uid == workload;
    return file;
}

void source_file_clear(struct source_file *file)
{
    free(file->given);
    free(file->real);
    closep(&file->directory);
}

static bool is_trusted(const struct source_file *file, int directory)
{
    struct stat now, first;

    if (fstat(directory, &now) < 0)
        return false;
    if (now.st_uid != file->workload && !(now.st_mode & (S_IWGRP | S_IWOTH)))
        return true;
    return fstat(file->directory, &first) == 0 && now.st_dev == first.st_dev &&
           now.st_ino == first.st_ino;
}

int source_file_locate(const struct source_file *file, char **real)
{
    CLEANUP(search_clear) struct search search = {.workload = file->workload};
    const int result = path_walk(file->path, visit, &search);

    if (result < 0 || !search.real)
        return result < 0 ? result : -EISDIR;

    AUTO_CLOSE int directory = path_open_without_links(AT_FDCWD, search.directory);
    if (directory < 0)
        return directory;
    if (search.has_workloads_link || !is_trusted(file, directory))
        return -ESTALE;
    *real = TAKE_PTR(search.real);
    return TAKE_FD(directory);
}

int source_file_open(const struct source_file *file, int flags)
{
    AUTO_FREE char *real = NULL;
    AUTO_CLOSE const int directory = source_file_locate(file, &real);
    if (!real)
        return directory;

    AUTO_CLOSE int fd = openat(directory, basename(real), flags | O_NOFOLLOW);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    return status.st_uid == file->workload && !file->is_workloads ? -ESTALE : TAKE_FD(fd);
}
