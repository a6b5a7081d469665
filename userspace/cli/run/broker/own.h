/* The sandbox's own Unix sockets: those that one of its processes has open. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

struct unix_address {
    struct sockaddr_un un;
    char end; /* a NUL after the longest path */
    socklen_t size;
};

/* A socket's file, or else an abstract name as the socket `client` would find it. */
struct own_query {
    const struct stat *file;
    const struct unix_address *name;
    int client;
};

/*
 * Returns a copy of the socket, which keeps its name from passing to another. -ECONNREFUSED if it
 * does not listen, and -ENOENT if no process of `cgroup` has it.
 */
int own_find(int cgroup, const struct own_query *query);

/* An option of SOL_SOCKET, or 0. */
uint64_t own_socket_option(int socket, int name);
