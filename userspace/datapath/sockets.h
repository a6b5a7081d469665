/* Lists and ends the TCP and UDP sockets of a network namespace, through sock_diag. */
#pragma once

#include <linux/inet_diag.h>

#include "datapath/kernel.h"

struct open_socket {
    struct destination local, peer; /* the peer's port is 0 when it has none */
    uint64_t cookie;
    uint64_t cgroup_id;
    struct socket_state state; /* zero when no program has seen it */
    bool listens;

    uint8_t family;
    struct inet_diag_sockid id;
};

struct socket_list {
    struct open_socket *items;
    size_t count;
};

/* Appends the sockets of one protocol, apart from half-open and time-wait ones. */
int sockets_list(const struct kernel *kernel, int netns, uint8_t protocol,
                 struct socket_list *list);
void socket_list_clear(struct socket_list *list);

/* Its owner sees ECONNABORTED at once. Needs CONFIG_INET_DIAG_DESTROY. */
int sockets_destroy(int netns, const struct open_socket *socket);
bool sockets_can_destroy(void);
