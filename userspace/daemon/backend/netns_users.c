#include "daemon/backend/netns_users.h"

#include <glob.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/ids.h"
#include "base/netns.h"
#include "base/snapshot.h"
#include "relay_abi.h"

/* A relay is there only for the others. Its process's directory has its user. */
static bool is_relay(const char *link)
{
    AUTO_FREE char *process = xasprintf("%.*s", (int)(strstr(link, "/ns/") - link), link);
    struct stat status;

    return stat(process, &status) == 0 && status.st_uid - RELAY_FIRST_ID < MAX_SANDBOXES;
}

static int list_used(void *inodes, const void *context)
{
    static const char root[] = " net:[";
    AUTO_FCLOSE FILE *mounts = fopen("/proc/self/mountinfo", "re");
    CLEANUP(globfree) glob_t links = {0};
    AUTO_FREE char *line = NULL;
    size_t size = 0;

    (void)context;
    if (!mounts || glob("/proc/[0-9]*/ns/net", GLOB_NOSORT, NULL, &links) != 0)
        return -EIO;
    for (size_t i = 0; i < links.gl_pathc; i++)
        if (!is_relay(links.gl_pathv[i]))
            ids_add(inodes, netns_inode(links.gl_pathv[i]));
    while (getline(&line, &size, mounts) > 0) {
        const char *found = strstr(line, root);

        if (found)
            ids_add(inodes, strtoull(found + strlen(root), NULL, 10));
    }
    ids_sort(inodes);
    return 0;
}

static void clear(void *inodes)
{
    ids_clear(inodes);
}

bool netns_has_users(uint64_t inode, uint64_t since_ns)
{
    static struct ids inodes;
    static struct snapshot used = {.take = list_used, .clear = clear, .data = &inodes};
    const bool has_users = snapshot_lock(&used, since_ns, NULL) < 0 || ids_contain(&inodes, inode);

    snapshot_unlock(&used);
    return has_users;
}
