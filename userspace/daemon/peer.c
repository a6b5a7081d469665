#include "daemon/peer.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/file.h"
#include "events/text.h"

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

static json_t *command_name(pid_t pid)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/comm", pid);
    AUTO_FREE char *name = NULL;

    if (file_read_at(AT_FDCWD, path, 64, &name, NULL) < 0)
        return NULL;
    name[strcspn(name, "\n")] = '\0';
    return text_to_json(name);
}

int peer_admit(const struct sandboxes *sandboxes, int connection, json_t **peer,
               struct error *error)
{
    struct ucred who;
    socklen_t size = sizeof(who);

    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &who, &size) < 0 || who.uid != 0)
        return error_set(error, -EPERM, "only root may give orders to the daemon");
    if (sandboxes_contain_process(sandboxes, who.pid) || !is_alive(connection))
        return error_set(
            error, -EPERM,
            "the daemon takes no orders from inside a sandbox, or from a process that it cannot see");
    *peer = json_pack("{s:i, s:i, s:o*}", "uid", (int)who.uid, "pid", who.pid, "comm",
                      command_name(who.pid));
    return 0;
}
