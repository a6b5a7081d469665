#include "datapath/cgroup.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/netns.h"
#include "base/process.h"
#include "datapath/host.h"

#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#define FILEID_KERNFS 0xfe
#define CONMON_PREFIX "crio-conmon-"
#define KILL_WAIT_MS 200
#define UIDS_OF_A_PROCESS 4
#define MAX_CENSUS 1024 /* processes, so that a fork bomb cannot stall the daemon */

int cgroup_open(const char *path, struct error *error)
{
    AUTO_CLOSE int fd = open(path, DIRECTORY_FLAGS);
    struct statfs status;

    if (fd < 0 || fstatfs(fd, &status) < 0)
        return error_errno(error, -errno, "cannot open the cgroup %s", path);
    if (status.f_type != CGROUP2_SUPER_MAGIC)
        return error_set(error, -EINVAL, "%s is not a cgroup v2 directory", path);
    return TAKE_FD(fd);
}

int cgroup_open_id(uint64_t id)
{
    AUTO_FREE char *mount_point = NULL;
    AUTO_FREE struct file_handle *handle = xcalloc(1, sizeof(*handle) + sizeof(id));
    struct error error;

    if (host_cgroup_mount(&mount_point, &error) < 0)
        return -ENODEV;

    AUTO_CLOSE const int mount = cgroup_open(mount_point, &error);
    if (mount < 0)
        return -ENODEV;

    handle->handle_bytes = sizeof(id);
    handle->handle_type = FILEID_KERNFS;
    memcpy(handle->f_handle, &id, sizeof(id));

    const int fd = open_by_handle_at(mount, handle, DIRECTORY_FLAGS);
    return fd < 0 ? -errno : fd;
}

uint64_t cgroup_id(int cgroup)
{
    struct stat status;

    return fstat(cgroup, &status) < 0 ? 0 : status.st_ino;
}

bool cgroup_exists(int cgroup)
{
    return cgroup >= 0 && (faccessat(cgroup, "cgroup.procs", F_OK, 0) == 0 || errno != ENOENT);
}

char *cgroup_path(int cgroup)
{
    AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", cgroup);

    return realpath(link, NULL);
}

static int visit_children(int cgroup, int (*visit)(int parent, const char *name, void *context),
                          void *context)
{
    AUTO_CLOSE int fd = openat(cgroup, ".", DIRECTORY_FLAGS);
    CLEANUP(closedirp) DIR *directory = fd < 0 ? NULL : fdopendir(fd);

    if (!directory)
        return errno == ENOENT ? 0 : -errno;
    fd = -1;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (entry->d_type != DT_DIR || !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
            continue;

        const int result = visit(cgroup, entry->d_name, context);
        if (result != 0)
            return result;
    }
    return 0;
}

struct walk {
    int (*visit)(int cgroup, void *context);
    void *context;
};

static int walk_child(int parent, const char *name, void *context)
{
    const struct walk *walk = context;
    AUTO_CLOSE const int child = openat(parent, name, DIRECTORY_FLAGS);

    if (child < 0)
        return errno == ENOENT ? 0 : -errno;
    return cgroup_walk(child, walk->visit, walk->context);
}

int cgroup_walk(int cgroup, int (*visit)(int cgroup, void *context), void *context)
{
    struct walk walk = {visit, context};
    const int result = visit(cgroup, context);

    return result != 0 ? result : visit_children(cgroup, walk_child, &walk);
}

static int walk_unless_conmon(int parent, const char *name, void *walk)
{
    return strncmp(name, CONMON_PREFIX, strlen(CONMON_PREFIX)) ? walk_child(parent, name, walk) : 0;
}

/* CRI-O can put each container's monitor in the pod's cgroup. It is root in the host's namespaces.
 */
static int walk_workload(int cgroup, int (*visit)(int cgroup, void *context), void *context)
{
    return visit(cgroup, context)
               ?: visit_children(cgroup, walk_unless_conmon, &(struct walk){visit, context});
}

static int first_process(int cgroup, void *context)
{
    AUTO_CLOSE const int fd = openat(cgroup, "cgroup.procs", O_RDONLY | O_CLOEXEC);
    char text[32] = "";

    (void)context;
    return fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 ? (int)strtol(text, NULL, 10) : 0;
}

pid_t cgroup_any_process(int cgroup)
{
    const int result = walk_workload(cgroup, first_process, NULL);

    return result > 0 ? result : 0;
}

struct census {
    uint64_t capabilities;
    size_t processes;
    bool has_root;
    uint64_t first_start; /* in clock ticks */

    /* The oldest process outside this network namespace, if one is given. */
    uint64_t netns, outsider_start;
    pid_t outsider;
};

static void note_outsider(struct census *census, pid_t pid, uint64_t start)
{
    const uint64_t netns = netns_of_process(pid);

    if (netns && netns != census->netns && (!census->outsider || start < census->outsider_start)) {
        census->outsider = pid;
        census->outsider_start = start;
    }
}

static void count_process(struct census *census, const char *pid)
{
    AUTO_FREE char *path = xasprintf("/proc/%s/status", pid);
    AUTO_FREE char *status = NULL;

    if (file_read_at(AT_FDCWD, path, SIZE_MAX, &status, NULL) < 0)
        return;

    const char *capabilities = strstr(status, "\nCapPrm:");
    char *uids = strstr(status, "\nUid:");
    const uint64_t start = process_start_time((pid_t)strtol(pid, NULL, 10));

    if (!capabilities || !uids)
        return;
    census->processes++;
    census->capabilities |= strtoull(capabilities + strlen("\nCapPrm:"), NULL, 16);
    if (start && (!census->first_start || start < census->first_start))
        census->first_start = start;
    if (start && census->netns)
        note_outsider(census, (pid_t)strtol(pid, NULL, 10), start);
    uids += strlen("\nUid:");
    for (int i = 0; i < UIDS_OF_A_PROCESS; i++)
        census->has_root |= strtoul(uids, &uids, 10) == 0;
}

static int count_processes(int cgroup, void *context)
{
    struct census *census = context;
    AUTO_FREE char *pids = NULL;

    if (file_read_at(cgroup, "cgroup.procs", SIZE_MAX, &pids, NULL) < 0)
        return 0;
    for (char *rest = pids, *pid; (pid = strsep(&rest, "\n")) && *pid;) {
        count_process(census, pid);
        if (census->processes == MAX_CENSUS)
            return 1;
    }
    return 0;
}

pid_t cgroup_pod_process(int cgroup)
{
    struct census census = {.netns = netns_inode(NETNS_OWN_PATH)};

    walk_workload(cgroup, count_processes, &census);
    return census.outsider ?: cgroup_any_process(cgroup);
}

bool cgroup_capabilities(int cgroup, uint64_t *held)
{
    struct census census = {0};

    walk_workload(cgroup, count_processes, &census);
    *held = census.capabilities;
    return census.processes > 0;
}

uint64_t cgroup_root_since(int cgroup)
{
    const uint64_t as_good = 1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER |
                             1U << CAP_SETUID | 1U << CAP_SYS_ADMIN;
    struct census census = {0};

    walk_workload(cgroup, count_processes, &census);
    if (!census.has_root && !(census.capabilities & as_good) && census.processes < MAX_CENSUS)
        return 0;
    return census.first_start * (NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

static bool is_populated(int events)
{
    char text[128] = "";

    return pread(events, text, sizeof(text) - 1, 0) > 0 && strstr(text, "populated 1");
}

static int remove_child(int parent, const char *name, void *context)
{
    AUTO_CLOSE const int child = openat(parent, name, DIRECTORY_FLAGS);
    const int result = child < 0 ? 0 : visit_children(child, remove_child, context);

    if (result < 0)
        return result;
    return unlinkat(parent, name, AT_REMOVEDIR) < 0 && errno != ENOENT ? -errno : 0;
}

int cgroup_destroy(int cgroup)
{
    AUTO_CLOSE const int events = openat(cgroup, "cgroup.events", O_RDONLY | O_CLOEXEC);

    if (events < 0)
        return errno == ENOENT ? 0 : -errno;
    if (is_populated(events)) {
        struct pollfd change = {.fd = events, .events = POLLPRI};
        const int result = file_write_at(cgroup, "cgroup.kill", "1");

        if (result < 0)
            return result;
        if (is_populated(events))
            poll(&change, 1, KILL_WAIT_MS);
    }

    AUTO_FREE char *path = cgroup_path(cgroup);
    if (!path)
        return cgroup_exists(cgroup) ? -ENOENT : 0;
    return remove_child(AT_FDCWD, path, NULL);
}
