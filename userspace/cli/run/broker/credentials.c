#include "cli/run/broker/credentials.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <pthread.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/file.h"

#define MAX_PID_NAMESPACES 33
#define ID_MAP_LIMIT (1 << 20)
#define UNMAPPED_ID 65534

/* The latest connections. A server asks as soon as it has accepted one. */
static struct stand_in {
    pid_t pid;
    struct process_ids client;
} stand_ins[8192];
static size_t stand_in_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static ino_t inode_of(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 ? status.st_ino : 0;
}

struct process_ids credentials_identify(const struct caller *client)
{
    AUTO_FREE char *text = caller_status(client, "NStgid");
    AUTO_CLOSE int namespace = openat(client->directory, "ns/pid", O_RDONLY | O_CLOEXEC);
    struct process_ids ids = {0};
    pid_t pids[MAX_PID_NAMESPACES];
    size_t count = 0;

    for (char *next = text; next && *next == '\t' && count < ARRAY_SIZE(pids);)
        pids[count++] = (pid_t)strtol(next, &next, 10);
    for (size_t i = 0; i < MIN(count, ARRAY_SIZE(ids.levels)); i++) {
        AUTO_CLOSE const int inner = TAKE(namespace, ioctl(namespace, NS_GET_PARENT));

        ids.levels[i].namespace = inode_of(inner);
        ids.levels[i].pid = pids[count - 1 - i];
    }
    return ids;
}

void credentials_stand_for(const struct process_ids *client)
{
    pthread_mutex_lock(&lock);
    stand_ins[stand_in_count++ % ARRAY_SIZE(stand_ins)] = (struct stand_in){getpid(), *client};
    pthread_mutex_unlock(&lock);
}

static bool find_client(pid_t stand_in, struct process_ids *client)
{
    const pid_t group = getpgid(stand_in);
    bool found = false;

    /* The number has passed to a process that is not the broker's. */
    if (stand_in == 0 || (group > 0 && group != getpgrp()))
        return false;
    pthread_mutex_lock(&lock);
    for (size_t age = 1; !found && age <= MIN(stand_in_count, ARRAY_SIZE(stand_ins)); age++) {
        const struct stand_in *entry = &stand_ins[(stand_in_count - age) % ARRAY_SIZE(stand_ins)];

        found = entry->pid == stand_in;
        *client = entry->client;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

static pid_t pid_as_seen(const struct caller *server, const struct process_ids *client)
{
    AUTO_CLOSE const int namespace = openat(server->directory, "ns/pid", O_RDONLY | O_CLOEXEC);
    const ino_t inode = inode_of(namespace);

    for (size_t i = 0; i < ARRAY_SIZE(client->levels); i++)
        if (client->levels[i].namespace == inode)
            return client->levels[i].pid;
    return 0;
}

/* Each line of the map has an id inside the server's user namespace, one outside, and a count. */
static uint32_t id_as_seen(const struct caller *server, const char *map, uint32_t id)
{
    AUTO_FREE char *text = NULL;

    file_read_at(server->directory, map, ID_MAP_LIMIT, &text, NULL);
    for (char *next = text; next && *next; next++) {
        const unsigned long inside = strtoul(next, &next, 10), outside = strtoul(next, &next, 10);
        const unsigned long count = strtoul(next, &next, 10);

        if (id >= outside && id - outside < count)
            return (uint32_t)(inside + id - outside);
    }
    return UNMAPPED_ID;
}

int64_t credentials_answer(const struct caller *server)
{
    const struct call *call = server->call;
    AUTO_CLOSE const int socket = caller_get_fd(server, call->arguments[0]);
    struct process_ids client;
    struct ucred peer;
    int size = 0;

    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) < 0 ||
        !find_client(peer.pid, &client) ||
        call_read(call, call->arguments[4], &size, sizeof(size)) < 0 || size < 0)
        return CALL_CONTINUE;

    peer = (struct ucred){.pid = pid_as_seen(server, &client),
                          .uid = id_as_seen(server, "uid_map", peer.uid),
                          .gid = id_as_seen(server, "gid_map", peer.gid)};
    size = MIN(size, (int)sizeof(peer));
    if (call_write(call, call->arguments[3], &peer, (size_t)size) < 0)
        return -EFAULT;
    return call_write(call, call->arguments[4], &size, sizeof(size));
}
