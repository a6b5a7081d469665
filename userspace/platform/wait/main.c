/*
 * The wait container's program. It sends nothing. It is static and reads no environment, so nothing
 * that another webhook gives to every container can change what it does.
 */
#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "base/cleanup.h"
#include "platform/kube/volume.h"
#include "platform/kube/wait.h"

/* Polled, since a busy node may have no inotify instance left. */
#define PAUSE_MICROSECONDS 100000

static bool may_start(const struct kube_wait_cookie *own)
{
    AUTO_CLOSE const int fd =
        open(KUBE_VOLUME_PATH "/" KUBE_WAIT_FILE, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    char text[sizeof(own->text) + 1] = "";

    return fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 &&
           (strcmp(text, own->text) == 0 || strcmp(text, KUBE_WAIT_RELEASED) == 0);
}

/* A container's first process gets no signal that it has no handler for. */
static void give_up(int signal)
{
    _exit(128 + signal);
}

int main(void)
{
    AUTO_CLOSE const int inside = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct kube_wait_cookie own;
    const int result = inside < 0 ? -errno : kube_wait_cookie(inside, &own);

    signal(SIGTERM, give_up);
    signal(SIGINT, give_up);
    if (result < 0) {
        fprintf(
            stderr,
            "egressctl: this pod cannot be enforced, since its network namespace has no cookie (%s). It needs Linux 6.1, and a runtime that uses the node's kernel.\n",
            strerror(-result));
        return EXIT_FAILURE;
    }
    if (!may_start(&own))
        fputs(
            "egressctl: waiting until this node enforces the pod's policy. If that takes long, see the pod's Events, and check that the DaemonSet egressctl has a ready pod on this node. If egressctl has been uninstalled, create the pod again.\n",
            stderr);
    while (!may_start(&own))
        usleep(PAUSE_MICROSECONDS);
    fputs("egressctl: the pod may start\n", stderr);
    return EXIT_SUCCESS;
}
