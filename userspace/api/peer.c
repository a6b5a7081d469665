#include "api/peer.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "datapath/hooks.h"

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77
#endif

/*
 * Whether the process that connected still has its id, so that what was read under that id is its
 * own. Kernels before 6.5 cannot tell.
 */
static bool is_alive(int connection)
{
    AUTO_CLOSE int process = -1;
    socklen_t size = sizeof(process);

    if (getsockopt(connection, SOL_SOCKET, SO_PEERPIDFD, &process, &size) < 0)
        return errno == ENOPROTOOPT;
    return poll(&(struct pollfd){.fd = process, .events = POLLIN}, 1, 0) == 0;
}

int peer_admit(int connection, struct actor *peer, struct error *error)
{
    struct ucred who;
    socklen_t size = sizeof(who);

    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &who, &size) < 0 || who.uid != 0)
        return error_set(error, -EACCES, "only root may give orders to the daemon");
    if (hooks_cover_process(who.pid) != 0 || !is_alive(connection))
        return error_set(
            error, -EACCES,
            "the daemon takes no orders from inside a sandbox, or from a process that it cannot see");

    AUTO_FREE char *path = xasprintf("/proc/%d/comm", who.pid);
    *peer = (struct actor){.uid = who.uid, .pid = (uint32_t)who.pid};
    if (file_read_at(AT_FDCWD, path, 64, &peer->comm, NULL) == 0)
        peer->comm[strcspn(peer->comm, "\n")] = '\0';
    return 0;
}
