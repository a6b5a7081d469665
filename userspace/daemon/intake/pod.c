#include "daemon/intake/pod.h"

#include <dirent.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"

#define SHORT_ID_LENGTH 12

/* A runtime names the cgroup ID, or something like cri-containerd-ID.scope. */
char *pod_container(int pod_cgroup, uint32_t id)
{
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", pod_cgroup);
    CLEANUP(closedirp) DIR *children = id ? opendir(path) : NULL;

    for (const struct dirent *entry; children && (entry = readdir(children));) {
        const char *dash = strrchr(entry->d_name, '-');

        if ((uint32_t)entry->d_ino == id && *entry->d_name != '.')
            return xasprintf("%.*s", SHORT_ID_LENGTH, dash ? dash + 1 : entry->d_name);
    }
    return NULL;
}
