#include "base/netns.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/error.h"

static int own_socket(int domain, int type, int protocol)
{
    const int fd = socket(domain, type | SOCK_CLOEXEC, protocol);

    return fd < 0 ? -errno : fd;
}

/* Returns a descriptor of the namespace that it left, or a negative errno. */
static int enter(int netns)
{
    AUTO_CLOSE int home = open(NETNS_OWN_PATH, O_RDONLY | O_CLOEXEC);

    return home < 0 || setns(netns, CLONE_NEWNET) < 0 ? -errno : TAKE_FD(home);
}

/* Going on in a workload's namespace would let it answer our queries. */
static void go_back(int home)
{
    if (setns(home, CLONE_NEWNET) < 0) {
        log_message("cannot return to the original network namespace");
        abort();
    }
}

int netns_socket(int netns, int domain, int type, int protocol)
{
    if (netns == NETNS_OWN)
        return own_socket(domain, type, protocol);

    AUTO_CLOSE const int home = enter(netns);
    if (home < 0)
        return home;

    const int fd = own_socket(domain, type, protocol);

    go_back(home);
    return fd;
}

int netns_open(int netns, const char *path)
{
    AUTO_CLOSE const int home = enter(netns);
    if (home < 0)
        return home;

    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    const int result = fd < 0 ? -errno : fd;

    go_back(home);
    return result;
}

uint64_t netns_inode(const char *path)
{
    struct stat status;

    return stat(path, &status) < 0 ? 0 : status.st_ino;
}

uint64_t netns_of_process(pid_t pid)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/ns/net", pid);

    return netns_inode(path);
}

int netns_reopen(int netns)
{
    AUTO_CLOSE const int inside = netns_socket(netns, AF_UNIX, SOCK_DGRAM, 0);
    if (inside < 0)
        return inside;

    const int fd = ioctl(inside, SIOCGSKNS);
    return fd < 0 ? -errno : fd;
}
