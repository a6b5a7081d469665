#include "workers/dns/confine.h"

#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>

#include "base/cleanup.h"
#include "workers/confine.h"

static const int allowed[] = {SCMP_SYS(sendmsg)};

static const struct limited_call limited[] = {
    {SCMP_SYS(mmap), {2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0}},
    {SCMP_SYS(mprotect), {2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0}},
};

/* The root becomes a read-only tmpfs that is mounted nowhere, and so needs no cleaning up. */
static int enter_empty_root(void)
{
    AUTO_CLOSE const int tmpfs = fsopen("tmpfs", FSOPEN_CLOEXEC);

    if (tmpfs < 0 || fsconfig(tmpfs, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -errno;

    AUTO_CLOSE const int root = fsmount(tmpfs, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);

    return root < 0 || fchdir(root) < 0 || chroot(".") < 0 ? -errno : 0;
}

static void use_all_descriptors(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

int dns_confine(struct error *error)
{
    use_all_descriptors();

    /* A second line of defence: the filter already admits no call that takes a path. */
    const int result = geteuid() == 0 ? enter_empty_root() : 0;

    if (result < 0)
        log_message("the DNS worker keeps the host's root directory: error %d", -result);
    return confine_worker(&(struct worker_confinement){DNS_WORKER_ID, allowed, ARRAY_SIZE(allowed),
                                                       limited, ARRAY_SIZE(limited)},
                          error);
}
