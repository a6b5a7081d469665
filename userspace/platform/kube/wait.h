/*
 * The wait container is a selected pod's first init container. It ends once the pod volume says
 * that its network namespace is enforced, which only the node's agent can write there.
 */
#pragma once

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>

#define KUBE_WAIT_CONTAINER "egressctl-wait"
#define KUBE_WAIT_PROGRAM "/usr/libexec/egressctl/egressctl-wait"

/* The file in the pod volume. It holds the namespace's cookie, which no later namespace gets. */
#define KUBE_WAIT_FILE "enforced"

/* What it holds instead on a node that is uninstalled, for every namespace. */
#define KUBE_WAIT_RELEASED "uninstalled\n"

struct kube_wait_cookie {
    char text[sizeof("18446744073709551615\n")];
};

/* What that file holds for the network namespace of this socket. Returns 0 or a negative errno. */
static inline int kube_wait_cookie(int socket, struct kube_wait_cookie *cookie)
{
    uint64_t number;
    socklen_t size = sizeof(number);

    if (getsockopt(socket, SOL_SOCKET, SO_NETNS_COOKIE, &number, &size) < 0)
        return -errno;
    snprintf(cookie->text, sizeof(cookie->text), "%" PRIu64 "\n", number);
    return 0;
}
