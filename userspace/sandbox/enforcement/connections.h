/* A sandbox's open connections. The kernel drops a denied one's packets; ending it tells the
 * client. */
#pragma once

#include "datapath/sockets.h"
#include "sandbox/sandbox.h"

/* Its TCP and UDP sockets, those from before the attach included. */
int connections_list(const struct sandbox *sandbox, struct socket_list *list);

/* Where the workload asked this socket to connect. */
struct destination connections_destination(const struct open_socket *socket);

/* Ends the connections that the policy does not allow now. Returns how many, or -errno. */
int connections_cut(struct sandbox *sandbox);

/* Ends the TCP socket with this cookie, soon. */
void connections_doom(struct sandbox *sandbox, uint64_t cookie);
