#include "workers/dns/descriptors.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

#define RESERVED_DESCRIPTORS 64

int dns_descriptor_claim(int fd)
{
    static struct rlimit limit;

    if (fd < 0)
        return -errno;
    if (!limit.rlim_cur)
        getrlimit(RLIMIT_NOFILE, &limit);

    /* The kernel hands out the lowest free number, so a high one means that few are left. */
    if ((rlim_t)fd + RESERVED_DESCRIPTORS >= limit.rlim_cur) {
        close(fd);
        return -EMFILE;
    }
    return fd;
}
