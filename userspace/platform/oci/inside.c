#include "platform/oci/inside.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/cleanup.h"

/* A volume may be a network's or a FUSE file system that does not answer. */
#define PATIENCE_SECONDS 30

/* With the container's root as its own, no symbolic link of the image's leads anywhere else. */
static int enter(pid_t pid, const char *directory, struct error *error)
{
    AUTO_FREE char *root_path = xasprintf("/proc/%d/root", pid);
    AUTO_FREE char *mounts_path = xasprintf("/proc/%d/ns/mnt", pid);
    AUTO_CLOSE const int root = open(root_path, O_PATH | O_CLOEXEC);
    AUTO_CLOSE const int mounts = open(mounts_path, O_RDONLY | O_CLOEXEC);
    struct stat theirs, ours;

    if (root < 0 || fstat(mounts, &theirs) < 0 || stat("/proc/self/ns/mnt", &ours) < 0)
        return error_errno(error, -errno, "cannot find the container's mounts");
    if (theirs.st_ino == ours.st_ino)
        return error_set(error, -ENOTSUP,
                         "a container needs a mount namespace of its own to trust an authority");
    if (setns(mounts, CLONE_NEWNS) < 0 || fchdir(root) < 0 || chroot(".") < 0 ||
        (chdir(directory) < 0 && chdir("/") < 0))
        return error_errno(error, -errno, "cannot enter the container's mounts");
    return 0;
}

int inside_install_trust(pid_t pid, const char *directory, const struct trust *trust,
                         struct error *error)
{
    struct error *shared =
        mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int status = -1;

    if (shared == MAP_FAILED)
        return error_errno(error, -errno, "cannot map memory");
    error_set(shared, 0, "cannot put the sandbox's authority in the container");
    signal(SIGCHLD, SIG_DFL);

    const pid_t child = fork();
    if (child == 0) {
        umask(0);
        alarm(PATIENCE_SECONDS);
        _exit(enter(pid, directory, shared) < 0 || trust_install(trust, shared) < 0);
    }
    if (child > 0)
        TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    *error = *shared;
    munmap(shared, sizeof(*shared));
    return status == 0 ? 0 : -EIO;
}
