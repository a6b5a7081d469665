#include "cli/review/writers.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"

#define PREFIX "run-"
#define FILE_LIMIT (1 << 20)

/* The file is one line: the user, the group, and the further groups. */
int writers_add(int directory, const struct path_user *user)
{
    AUTO_FREE char *name = xasprintf(PREFIX "%d-%ju", getpid(), clock_ns(CLOCK_REALTIME));
    AUTO_CLOSE int fd = openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct text_stream stream;

    if (fd < 0 || flock(fd, LOCK_EX) < 0)
        return -errno;
    fprintf(text_stream_open(&stream), "%u %u", user->uid, user->gid);
    for (size_t i = 0; i < user->group_count; i++)
        fprintf(stream.out, " %u", user->groups[i]);
    fputc('\n', stream.out);

    /* On a full disk it stays short, and so stands for any user. */
    AUTO_FREE char *line = text_stream_close(&stream);
    file_write_all(fd, line, strlen(line));
    return TAKE_FD(fd);
}

static struct writer read_writer(int directory, const char *name)
{
    AUTO_CLOSE const int fd = openat(directory, name, O_RDONLY | O_CLOEXEC);
    struct writer writer = {.name = xstrdup(name), .has_ended = flock(fd, LOCK_SH | LOCK_NB) == 0};
    AUTO_FREE char *line = NULL;
    gid_t *groups = NULL;
    char *next;

    if (file_read_at(directory, name, FILE_LIMIT, &line, NULL) < 0)
        return writer;
    writer.user.uid = (uid_t)strtoul(line, &next, 10);
    writer.user.gid = (gid_t)strtoul(next, &next, 10);
    while (next[0] == ' ' && next[1])
        APPEND(groups, writer.user.group_count, (gid_t)strtoul(next + 1, &next, 10));
    writer.user.groups = groups;
    writer.is_known = *next == '\n';
    return writer;
}

int writers_list(int directory, struct writers *writers)
{
    CLEANUP(closedirp)
    DIR *entries = fdopendir(openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));

    if (!entries)
        return -errno;
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (strncmp(entry->d_name, PREFIX, strlen(PREFIX)) == 0)
            APPEND(writers->all, writers->count, read_writer(directory, entry->d_name));
    return 0;
}

bool writers_can_change(const struct writers *writers, const char *path)
{
    for (size_t i = 0; i < writers->count; i++) {
        const struct writer *writer = &writers->all[i];
        AUTO_FREE char *weak = path_weak_part(path, writer->is_known ? &writer->user : NULL);

        if (weak)
            return true;
    }
    return false;
}

void writers_remove_ended(int directory, const struct writers *writers)
{
    for (size_t i = 0; i < writers->count; i++)
        if (writers->all[i].has_ended)
            unlinkat(directory, writers->all[i].name, 0);
}

void writers_clear(struct writers *writers)
{
    for (size_t i = 0; i < writers->count; i++) {
        free(writers->all[i].name);
        free((void *)writers->all[i].user.groups);
    }
    free(writers->all);
    *writers = (struct writers){0};
}
