/* The Unix sockets of this network namespace, from sock_diag. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

struct unix_socket {
    const char
        *name; /* as it was given to bind(), with a NUL added; an abstract one starts with NUL */
    size_t name_length;
    int type;
    uint32_t inode;      /* the socket's own, as /proc/PID/fd shows it */
    uint32_t file_inode; /* the low half of the number, or 0 for an abstract name */
    dev_t file_device;   /* on btrfs and overlayfs, stat() gives another */
};

/* Visits those that are bound to a name. Returns 0 or a negative errno. */
int unix_sockets_visit(void (*visit)(const struct unix_socket *socket, void *context),
                       void *context);

/* The name that a server bound this file as, or NULL if none did here. The caller frees it. */
int unix_sockets_name_of(const struct stat *file, char **name);

/* The inode of a connected socket's peer, or 0 if that is closed. -ENOENT in another namespace. */
int unix_sockets_other_end(uint32_t inode, uint32_t *other);
