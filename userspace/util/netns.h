/* Sockets in another network namespace. */
#pragma once

/* Names the calling process's own namespace. */
#define NETNS_OWN (-1)

/* socket(2) in the namespace `netns`, close-on-exec. Returns the descriptor or a negative errno. */
int netns_socket(int netns, int domain, int type, int protocol);
