#include "cli/run/secrets/moves.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/path.h"
#include "events/text.h"

static char *directory_of(const char *path)
{
    return xasprintf("%.*s", (int)(strrchr(path, '/') - path), path);
}

void moves_watch(struct moves *moves, const struct strings *paths)
{
    for (size_t i = 0; i < paths->count; i++) {
        char *path = realpath(paths->items[i], NULL);
        AUTO_FREE char *directory = path ? directory_of(path) : NULL;

        if (path)
            APPEND(moves->places, moves->count,
                   (struct place){path, path_open_without_links(AT_FDCWD, path),
                                  path_open_without_links(AT_FDCWD, directory)});
    }
}

static bool has_name(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && status.st_nlink > 0;
}

static bool warn_if_moved(int fd, const char *path)
{
    AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", fd);
    AUTO_FREE char *deleted = xasprintf("%s (deleted)", path);
    char now[PATH_MAX] = "";

    /* The workload can make the path too long to read. */
    if (readlink(link, now, sizeof(now) - 1) < 0)
        strcpy(now, "another place");
    if (!has_name(fd) || strcmp(now, path) == 0 || strcmp(now, deleted) == 0)
        return false;

    AUTO_FREE char *from = text_escape(path), *to = text_escape(now);

    log_message("warning: %s was moved to %s while the command ran, and the next run will not hide "
                "its key there. Unless you did that, move it back first",
                from, to);
    return true;
}

/* After a rotation the file is another, but its directory is the same. */
void moves_report(const struct moves *moves)
{
    for (size_t i = 0; i < moves->count; i++) {
        const struct place *place = &moves->places[i];
        AUTO_FREE char *directory = directory_of(place->path);

        if (!warn_if_moved(place->directory, directory))
            warn_if_moved(place->file, place->path);
    }
}

void moves_clear(struct moves *moves)
{
    for (size_t i = 0; i < moves->count; i++) {
        free(moves->places[i].path);
        closep(&moves->places[i].file);
        closep(&moves->places[i].directory);
    }
    free(moves->places);
    *moves = (struct moves){0};
}
