/* The Unix sockets outside the sandbox that the workload may reach. */
#pragma once

#include <sys/stat.h>

#include "cli/run/job.h"

/* Starts zeroed. */
struct exposed {
    struct exposed_socket {
        char *name; /* as it was given: an absolute path, or @NAME */
        char *path; /* with no symbolic link; NULL for an abstract name */
        int file;   /* the file that was there at the start */
    } * sockets;
    size_t count;
};

/* Those of --expose-socket, and the ones that act for no one on the network. */
int exposed_find(const struct job *job, struct exposed *exposed, struct error *error);
void exposed_clear(struct exposed *exposed);

/* `file` is a socket's. Call it as root, with the host's view of the file system. */
bool exposed_has_file(const struct exposed *exposed, const struct stat *file, uid_t workload);

/* `name` is @NAME. */
bool exposed_has_abstract(const struct exposed *exposed, const char *name);
