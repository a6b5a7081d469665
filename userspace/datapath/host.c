#include "datapath/host.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/mounts.h"

#define BPFFS "/sys/fs/bpf"

DEFINE_CLEANUP(cap_t, cap_free)

int host_check_privilege(struct error *error)
{
    static const struct {
        cap_value_t value;
        const char *name;
    } needed[] = {{CAP_SYS_ADMIN, "CAP_SYS_ADMIN"}, {CAP_NET_ADMIN, "CAP_NET_ADMIN"}};
    CLEANUP(cap_freep) cap_t held = cap_get_proc();

    if (geteuid() != 0)
        return error_set(error, -EPERM, "root privilege is missing: run this with sudo");
    for (size_t i = 0; i < ARRAY_SIZE(needed); i++) {
        cap_flag_value_t set = CAP_CLEAR;

        if (!held || cap_get_flag(held, needed[i].value, CAP_EFFECTIVE, &set) < 0 || set != CAP_SET)
            return error_set(
                error, -EPERM,
                "the privilege %s is missing: run as root on the host, or in a privileged container",
                needed[i].name);
    }
    return 0;
}

int host_check_bpf(struct error *error)
{
    AUTO_CLOSE const int map = bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, 4, 4, 1, NULL);

    if (map == -ENOSYS)
        return error_set(error, map,
                         "this kernel has no BPF: boot one built with CONFIG_BPF_SYSCALL");
    if (map < 0)
        return error_set(
            error, map,
            "BPF is refused here (%s): run as root on the host, outside any seccomp filter or user namespace",
            strerror(-map));
    if (libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_CGROUP_SKB, NULL) != 1)
        return error_set(
            error, -ENOTSUP,
            "this kernel has no cgroup BPF programs: boot one built with CONFIG_CGROUP_BPF");
    if (libbpf_probe_bpf_helper(BPF_PROG_TYPE_CGROUP_SKB, BPF_FUNC_loop, NULL) != 1 ||
        libbpf_probe_bpf_helper(BPF_PROG_TYPE_CGROUP_SOCK, BPF_FUNC_set_retval, NULL) != 1)
        return error_set(
            error, -ENOTSUP,
            "this kernel lacks BPF helpers that the programs use: boot Linux 6.1 or later");
    return 0;
}

static bool is_filesystem(const char *path, unsigned long magic)
{
    struct statfs status;

    return statfs(path, &status) == 0 && (unsigned int)status.f_type == magic;
}

/* Takes the last mount that is not covered by another. `root` is the cgroup that it shows. */
static int read_cgroup_mount(char **path, char **root, struct error *error)
{
    CLEANUP(mounts_close) struct mounts mounts;
    struct mount_entry mount;
    const int result = mounts_open(&mounts, 0);

    *path = *root = NULL;
    if (result < 0)
        return error_errno(error, result, "cannot read /proc/self/mountinfo");
    while (mounts_next(&mounts, &mount)) {
        if (strcmp(mount.type, "cgroup2") != 0 || !is_filesystem(mount.point, CGROUP2_SUPER_MAGIC))
            continue;
        /* A bind mount of some subtree never replaces a mount of the whole. */
        if (*root && strcmp(*root, "/") == 0 && strcmp(mount.root, "/") != 0)
            continue;
        free(*path);
        free(*root);
        *path = xstrdup(mount.point);
        *root = xstrdup(mount.root);
    }
    if (!*path)
        return error_set(
            error, -ENOENT,
            "cgroup v2 is not mounted: mount it with 'mount -t cgroup2 cgroup2 /sys/fs/cgroup', or boot with systemd.unified_cgroup_hierarchy=1");
    return 0;
}

/*
 * A host has a mount for each container, so reading them all takes milliseconds. A mount of the
 * whole hierarchy is remembered for as long as its path leads to the same directory.
 */
static int recall_cgroup_mount(char **path, char **root, struct error *error)
{
    static struct {
        char path[256];
        struct stat status;
    } known;
    struct stat status;

    if (known.path[0] && stat(known.path, &status) == 0 && status.st_dev == known.status.st_dev &&
        status.st_ino == known.status.st_ino) {
        *path = xstrdup(known.path);
        *root = xstrdup("/");
        return 0;
    }

    const int result = read_cgroup_mount(path, root, error);

    known.path[0] = '\0';
    if (*path && *root && strcmp(*root, "/") == 0 && strlen(*path) < sizeof(known.path) &&
        stat(*path, &known.status) == 0)
        snprintf(known.path, sizeof(known.path), "%s", *path);
    return result;
}

static int find_cgroup_mount(char **path, char **root, struct error *error)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&lock);

    const int result = recall_cgroup_mount(path, root, error);
    pthread_mutex_unlock(&lock);
    return result;
}

int host_cgroup_mount(char **path, struct error *error)
{
    AUTO_FREE char *root = NULL;

    return find_cgroup_mount(path, &root, error);
}

int host_process_cgroup(pid_t pid, char **path, struct error *error)
{
    AUTO_FREE char *mount_point = NULL;
    AUTO_FREE char *root = NULL;
    AUTO_FREE char *text = NULL;
    AUTO_FREE char *file = pid ? xasprintf("/proc/%d/cgroup", pid) : xstrdup("/proc/self/cgroup");

    int result = find_cgroup_mount(&mount_point, &root, error);
    if (!root)
        return result;
    result = file_read_at(AT_FDCWD, file, 1 << 20, &text, NULL);
    if (result < 0)
        return error_errno(error, result, "cannot read %s", file);

    char *cgroup = strncmp(text, "0::", 3) == 0 ? text : strstr(text, "\n0::");
    if (!cgroup)
        return error_set(error, -ENOENT, "%s names no cgroup v2", file);
    cgroup = strstr(cgroup, "::") + 2;
    cgroup[strcspn(cgroup, "\n")] = '\0';

    const size_t shared = strcmp(root, "/") == 0 ? 0 : strlen(root);
    const char *below = strncmp(cgroup, root, shared) == 0 ? cgroup + shared : NULL;

    if (!below || (*below && *below != '/') || strcmp(below, "/..") == 0 ||
        strncmp(below, "/../", 4) == 0)
        return error_set(error, -EXDEV, "the cgroup %s is outside the cgroup v2 mount at %s",
                         cgroup, mount_point);
    *path = xasprintf("%s%s", mount_point, strcmp(below, "/") == 0 ? "" : below);
    return 0;
}

int host_own_cgroup(char **path, struct error *error)
{
    return host_process_cgroup(0, path, error);
}

int host_prepare_pins(const char *path, struct error *error)
{
    const char *mount_point = strncmp(path, BPFFS "/", strlen(BPFFS "/")) == 0 ? BPFFS : path;
    int result = file_make_directory(mount_point, 0700);

    if (result == 0 && !is_filesystem(mount_point, BPF_FS_MAGIC) &&
        mount("bpf", mount_point, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=0700") < 0)
        return error_set(
            error, -errno,
            "no BPF file system can be mounted on %s (%s): mount one with 'mount -t bpf bpf %s'",
            mount_point, strerror(errno), mount_point);
    if (result == 0)
        result = file_make_directory(path, 0700);
    return result < 0 ? error_errno(error, result, "cannot create %s", path) : 0;
}
