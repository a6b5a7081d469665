/*
 * A file that holds a secret, on a path that the workload may be able to change. The path is
 * followed anew at each reading, but never to where the workload could have led it.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct source_file {
    char *given;
    char *path;        /* the same; or, if that has a link of the workload's user, where it led */
    char *real;        /* where it led at the start */
    uid_t workload;    /* the user that the command runs as */
    int directory;     /* the one that it was in at the start, or -1 */
    bool is_workloads; /* that user owned it at the start */
    bool is_apart;     /* its whole directory is hidden */
};

/* `path` is absolute, and need not exist. */
struct source_file source_file_at(const char *path, uid_t workload);
void source_file_clear(struct source_file *file);

static inline bool source_file_is_behind_link(const struct source_file *file)
{
    return file->path != file->given;
}

/*
 * Returns an O_PATH descriptor of the directory that it is in now, and its path with no link, which
 * the caller frees. -ESTALE if the workload could have chosen that place.
 */
int source_file_locate(const struct source_file *file, char **real);

/* Returns a descriptor, or a negative errno as above. */
int source_file_open(const struct source_file *file, int flags);
