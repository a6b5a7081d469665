#include "daemon/intake/pod.h"

#include <dirent.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"

#define SHORT_ID_LENGTH 12

/* crun runs a container one level down. */
static bool is_parent(int pod_cgroup, const char *child, uint32_t id)
{
    AUTO_FREE char *path = xasprintf("%s/container", child);
    struct stat status;

    return fstatat(pod_cgroup, path, &status, 0) == 0 && (uint32_t)status.st_ino == id;
}

/* A runtime names the cgroup ID, or something like crio-ID or cri-containerd-ID.scope. */
char *pod_container(int pod_cgroup, uint32_t id)
{
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", pod_cgroup);
    CLEANUP(closedirp) DIR *children = id ? opendir(path) : NULL;

    for (const struct dirent *entry; children && (entry = readdir(children));) {
        const char *dash = strrchr(entry->d_name, '-');

        if (entry->d_type == DT_DIR && *entry->d_name != '.' &&
            ((uint32_t)entry->d_ino == id || is_parent(pod_cgroup, entry->d_name, id)))
            return xasprintf("%.*s", SHORT_ID_LENGTH, dash ? dash + 1 : entry->d_name);
    }
    return NULL;
}
