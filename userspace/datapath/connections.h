/*
 * A cgroup's open connections. The kernel drops a denied one's packets; ending it tells the client.
 * Each function steps off the loop, and sees every socket that was open at `since_ns`.
 */
#pragma once

#include "base/ids.h"
#include "datapath/slot.h"
#include "datapath/sockets.h"

struct socket_scope {
    const struct slot *slot;
    int cgroup;
    int netns; /* negative while it is out of reach, and then there are no sockets */
};

struct cut_connections {
    struct cut_connection {
        struct destination to, from;
        struct process process;
        enum reason reason;
    } * items;
    size_t count;
};

/* Its TCP and UDP sockets, those from before the attach included. */
int connections_list(const struct socket_scope *scope, uint64_t since_ns, struct socket_list *list);

/* Where the workload asked this socket to connect. */
struct destination connections_destination(const struct open_socket *socket);

/* Ends the connections that the kernel does not allow now. Returns how many, or -errno. */
int connections_cut(const struct socket_scope *scope, uint64_t since_ns,
                    struct cut_connections *cut);

/* Ends the TCP sockets with these cookies. */
void connections_end(const struct socket_scope *scope, uint64_t since_ns,
                     const struct ids *cookies);
