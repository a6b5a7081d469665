#include "platform/kube/volume.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"

#define DRAFT ".draft"

static int open_beneath(int directory, const char *path, int flags)
{
    const struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC,
                                 .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    const int fd = (int)syscall(SYS_openat2, directory, path, &how, sizeof(how));

    return fd < 0 ? -errno : fd;
}

static bool is_root_of_tmpfs(int directory)
{
    struct stat own, parent;
    struct statfs system;

    return fstatfs(directory, &system) == 0 && system.f_type == TMPFS_MAGIC &&
           fstat(directory, &own) == 0 && fstatat(directory, "..", &parent, 0) == 0 &&
           own.st_dev != parent.st_dev;
}

int kube_volume_open(const char *uid, struct error *error)
{
    if (!uid || !*uid || uid[strspn(uid, "0123456789abcdef-")])
        return error_set(error, -EINVAL, "the pod has no valid UID");

    AUTO_FREE char *path =
        xasprintf("%s/volumes/kubernetes.io~downward-api/" KUBE_VOLUME_NAME, uid);
    AUTO_CLOSE const int pods = open(KUBE_PODS_DIRECTORY, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int volume = pods < 0 ? -errno : open_beneath(pods, path, O_RDONLY | O_DIRECTORY);

    if (volume < 0)
        return error_errno(
            error, volume,
            "cannot open the pod's volume, for which the DaemonSet must mount kubelet's own directory: " KUBE_PODS_DIRECTORY
            "/%s",
            path);
    if (!is_root_of_tmpfs(volume))
        return error_set(error, -EMEDIUMTYPE,
                         "the pod's volume '" KUBE_VOLUME_NAME "' is not in memory");
    return TAKE_FD(volume);
}

int kube_volume_write(int volume, const char *name, const void *data, size_t size,
                      struct error *error)
{
    if (strchr(name, '/'))
        return error_set(error, -EINVAL, "the pod's volume has no directories");
    unlinkat(volume, DRAFT, 0);

    /* O_EXCL follows no link, and opens nothing that was there before. */
    AUTO_CLOSE const int fd = openat(volume, DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    int result = fd < 0 || fchmod(fd, 0444) < 0 ? -errno : file_write_all(fd, data, size);

    if (result == 0 && renameat(volume, DRAFT, volume, name) < 0)
        result = -errno;
    if (result == 0)
        return 0;
    unlinkat(volume, DRAFT, 0);
    return error_errno(error, result, "cannot write '%s' in the pod's volume", name);
}

bool kube_volume_holds(int volume, const char *name, const void *data, size_t size)
{
    AUTO_FREE char *content = NULL;
    struct stat status;
    size_t length;

    /* Opening a device can act on it, so look first. */
    if (fstatat(volume, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode))
        return false;

    AUTO_CLOSE const int fd = open_beneath(volume, name, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    return fd >= 0 && file_read_all(fd, size + 1, &content, &length) == 0 && length == size &&
           memcmp(content, data, size) == 0;
}
