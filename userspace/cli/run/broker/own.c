#include "cli/run/broker/own.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <pthread.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"

/* From <linux/un.h>, which clashes with the C library's header. */
#define SIOCUNIXFILE (SIOCPROTOPRIVATE + 0)

#define PROCESS_LIST_LIMIT (64 << 20)

/* A server that is passing its socket to another process can slip through one search. */
#define SEARCHES 3

/* Where the last few were found. Each is checked again before it is used. */
static struct place {
    pid_t pid;
    int fd;
} recent[16];
static size_t recent_count;
static pthread_mutex_t recent_lock = PTHREAD_MUTEX_INITIALIZER;

uint64_t own_socket_option(int socket, int name)
{
    uint64_t wide = 0;
    int narrow = 0;

    if (name == SO_NETNS_COOKIE)
        getsockopt(socket, SOL_SOCKET, name, &wide, &(socklen_t){sizeof(wide)});
    else
        getsockopt(socket, SOL_SOCKET, name, &narrow, &(socklen_t){sizeof(narrow)});
    return wide | (unsigned)narrow;
}

static bool has_file(int socket, const struct stat *wanted)
{
    AUTO_CLOSE const int file = ioctl(socket, SIOCUNIXFILE);
    struct stat status;

    return file >= 0 && fstat(file, &status) == 0 && status.st_dev == wanted->st_dev &&
           status.st_ino == wanted->st_ino;
}

/* Each type of socket, in each network namespace, has abstract names of its own. */
static bool has_name(int socket, const struct unix_address *wanted, int client)
{
    struct sockaddr_un name;
    socklen_t size = sizeof(name);

    return getsockname(socket, (struct sockaddr *)&name, &size) == 0 && size == wanted->size &&
           memcmp(&name, &wanted->un, size) == 0 &&
           own_socket_option(socket, SO_TYPE) == own_socket_option(client, SO_TYPE) &&
           own_socket_option(socket, SO_NETNS_COOKIE) == own_socket_option(client, SO_NETNS_COOKIE);
}

static bool is_connected(int socket)
{
    struct sockaddr_un peer;

    return getpeername(socket, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)}) == 0;
}

static int try_descriptor(int pidfd, int number, const struct own_query *query)
{
    AUTO_CLOSE int socket = pidfd_getfd(pidfd, number, 0);

    if (socket < 0 || own_socket_option(socket, SO_DOMAIN) != AF_UNIX)
        return -ENOENT;
    if (query->file ? !has_file(socket, query->file)
                    : !has_name(socket, query->name, query->client))
        return -ENOENT;

    /* An accepted connection shows its listener's name, which may be another's by now. */
    if (own_socket_option(socket, SO_TYPE) != SOCK_DGRAM &&
        !own_socket_option(socket, SO_ACCEPTCONN))
        return is_connected(socket) ? -ENOENT : -ECONNREFUSED;
    return TAKE_FD(socket);
}

static void remember(struct place place)
{
    pthread_mutex_lock(&recent_lock);
    recent[recent_count++ % ARRAY_SIZE(recent)] = place;
    pthread_mutex_unlock(&recent_lock);
}

static int search_recent(pid_t pid, int pidfd, const struct own_query *query)
{
    struct place places[ARRAY_SIZE(recent)];
    int result = -ENOENT;

    pthread_mutex_lock(&recent_lock);
    memcpy(places, recent, sizeof(places));
    pthread_mutex_unlock(&recent_lock);
    for (size_t i = 0; result == -ENOENT && i < ARRAY_SIZE(places); i++)
        if (places[i].pid == pid)
            result = try_descriptor(pidfd, places[i].fd, query);
    return result;
}

static int search_descriptors(pid_t pid, int pidfd, const struct own_query *query)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/fd", pid);
    CLEANUP(closedirp) DIR *descriptors = opendir(path);
    int result = -ENOENT;

    for (const struct dirent *entry;
         descriptors && result == -ENOENT && (entry = readdir(descriptors));) {
        const int number = (int)strtol(entry->d_name, NULL, 10);
        char kind[sizeof("socket:")] = "";

        /* Closing a copy of a file could wait for its file system. */
        if (readlinkat(dirfd(descriptors), entry->d_name, kind, sizeof(kind) - 1) < 0 ||
            strcmp(kind, "socket:") != 0)
            continue;
        result = try_descriptor(pidfd, number, query);
        if (result >= 0)
            remember((struct place){pid, number});
    }
    return result;
}

static bool is_listed(int cgroup, pid_t pid)
{
    AUTO_FREE char *list = NULL;

    if (file_read_at(cgroup, "cgroup.procs", PROCESS_LIST_LIMIT, &list, NULL) < 0)
        return false;
    for (char *next = list; *next; next++)
        if (strtol(next, &next, 10) == pid)
            return true;
    return false;
}

static int search_processes(int cgroup, const struct own_query *query,
                            int (*search)(pid_t pid, int pidfd, const struct own_query *query))
{
    AUTO_FREE char *list = NULL;
    int result = file_read_at(cgroup, "cgroup.procs", PROCESS_LIST_LIMIT, &list, NULL);

    if (result < 0)
        return result;
    result = -ENOENT;
    for (char *next = list; result == -ENOENT && *next; next++) {
        const pid_t pid = (pid_t)strtol(next, &next, 10);
        AUTO_CLOSE const int pidfd = pidfd_open(pid, 0);

        result = pidfd < 0 ? -ENOENT : search(pid, pidfd, query);

        /* The number could have passed to a process outside since the list was read. */
        if (result >= 0 && !is_listed(cgroup, pid)) {
            close(result);
            result = -ENOENT;
        }
    }
    return result;
}

int own_find(int cgroup, const struct own_query *query)
{
    int result = search_processes(cgroup, query, search_recent);

    for (int i = 0; result == -ENOENT && i < SEARCHES; i++)
        result = search_processes(cgroup, query, search_descriptors);
    return result;
}
