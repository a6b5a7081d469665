#include "workers/export/confine.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "workers/confine.h"

#define WRITING (O_ACCMODE | O_CREAT | O_TRUNC)

/* clang-format off */
static const int allowed[] = {
    /* Sockets */
    SCMP_SYS(getpeername), SCMP_SYS(getsockname), SCMP_SYS(sendmmsg), SCMP_SYS(sendmsg),
    SCMP_SYS(shutdown), SCMP_SYS(socketpair), SCMP_SYS(fcntl), SCMP_SYS(poll), SCMP_SYS(ppoll),
    /* Reading the events, the system's authorities and the resolver's files */
    SCMP_SYS(fstat), SCMP_SYS(newfstatat), SCMP_SYS(statx), SCMP_SYS(getdents64), SCMP_SYS(lseek),
    SCMP_SYS(pread64), SCMP_SYS(uname), SCMP_SYS(sysinfo),
    SCMP_SYS(getuid), SCMP_SYS(geteuid), SCMP_SYS(getgid), SCMP_SYS(getegid),
    /* Threads and waiting. The resolver maps its modules, so memory may be executable. */
    SCMP_SYS(mmap), SCMP_SYS(mprotect), SCMP_SYS(exit), SCMP_SYS(rseq), SCMP_SYS(set_robust_list),
    SCMP_SYS(rt_sigaction), SCMP_SYS(sched_getaffinity), SCMP_SYS(sched_yield),
    SCMP_SYS(clock_nanosleep), SCMP_SYS(eventfd2), SCMP_SYS(pipe2),
    SCMP_SYS(timerfd_create), SCMP_SYS(timerfd_settime),
};
/* clang-format on */

static const struct limited_call limited[] = {
    {SCMP_SYS(socket), {0, SCMP_CMP_EQ, AF_UNIX, 0}}, /* nscd and systemd-resolved */
    {SCMP_SYS(ioctl), {1, SCMP_CMP_EQ, SIOCOUTQ, 0}},
    {SCMP_SYS(openat), {2, SCMP_CMP_MASKED_EQ, WRITING, O_RDONLY}},
    {SCMP_SYS(clone), {0, SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD}},
};

int export_confine(struct error *error)
{
    return confine_worker(
        &(struct worker_confinement){
            .id = EXPORT_WORKER_ID, allowed, ARRAY_SIZE(allowed), limited, ARRAY_SIZE(limited)},
        error);
}
