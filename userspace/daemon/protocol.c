#include "daemon/protocol.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "util/alloc.h"
#include "util/cleanup.h"

int protocol_address(const char *path, struct sockaddr_un *address)
{
    const char *name = strrchr(path, '/') + 1;
    AUTO_FREE char *parent = xasprintf("%.*s", (int)(name - path), path);
    const int directory = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (directory < 0)
        return -errno;
    address->sun_family = AF_UNIX;
    if (strlen(path) < sizeof(address->sun_path))
        snprintf(address->sun_path, sizeof(address->sun_path), "%s", path);
    else
        snprintf(address->sun_path, sizeof(address->sun_path), "/proc/self/fd/%d/%s", directory,
                 name);
    return directory;
}
