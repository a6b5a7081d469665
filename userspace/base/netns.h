/* Sockets in another network namespace. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* Names the calling process's own namespace. */
#define NETNS_OWN (-1)
/* Not /proc/self, since the first thread may be visiting another one. */
#define NETNS_OWN_PATH "/proc/thread-self/ns/net"

/* socket(2) in the namespace `netns`, close-on-exec. Returns the descriptor or a negative errno. */
int netns_socket(int netns, int domain, int type, int protocol);

/* Opens for reading a file whose contents depend on the namespace, as those in /proc/sys/net do. */
int netns_open(int netns, const char *path);

/* The number of the namespace at `path`, or 0. */
uint64_t netns_inode(const char *path);
uint64_t netns_of_process(pid_t pid);

/* Another descriptor of the same namespace, which does not keep a bind mount of it busy. */
int netns_reopen(int netns);
