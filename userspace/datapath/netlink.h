/* Netlink requests in any network namespace, on libmnl. */
#pragma once

#include <libmnl/libmnl.h>

#include "base/cleanup.h"

/* Room for any request that we send. */
#define NETLINK_REQUEST_SIZE 512

/* `groups` are multicast groups to follow; such a socket does not block. NULL sets errno. */
struct mnl_socket *netlink_open(int netns, int protocol, unsigned int groups);
DEFINE_CLEANUP(struct mnl_socket *, mnl_socket_close)

/* Sends a request and passes each reply to `callback`, which may be NULL. Returns 0 or -errno. */
int netlink_request(struct mnl_socket *socket, struct nlmsghdr *request, mnl_cb_t callback,
                    void *context);

/* Discards what a following socket has received. */
void netlink_drain(struct mnl_socket *socket);

/* The same for one rtnetlink request, on a socket of its own. */
int netlink_route(int netns, struct nlmsghdr *request, mnl_cb_t callback, void *context);

/* Dumps one kind of rtnetlink object. -EINTR when a change came in between: try again. */
#define NETLINK_DUMP_ATTEMPTS 8
int netlink_dump(int netns, uint16_t type, size_t header_size, mnl_cb_t callback, void *context);

/* NULL when there is none, or `parent` is NULL. */
const struct nlattr *netlink_find_nested(const struct nlattr *parent, uint16_t type);
