/* The Unix sockets that are bound to a name in this network namespace, from sock_diag. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct unix_socket {
    const char
        *name; /* as it was given to bind(), with a NUL added; an abstract one starts with NUL */
    size_t name_length;
    int type;
    uint32_t file_inode; /* the low half of the number, or 0 for an abstract name */
};

/* Returns 0 or a negative errno. */
int unix_sockets_visit(void (*visit)(const struct unix_socket *socket, void *context),
                       void *context);
