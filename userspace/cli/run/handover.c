#include "cli/run/handover.h"

#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "api/protocol.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/paths.h"

#define NAME_OFFSET (offsetof(struct sockaddr_un, sun_path) + 1)

/*
 * Strings follow: the instance's directory, the request, each policy file's path and text, and the
 * environment.
 */
struct header {
    struct job_inheritance inheritance;
    struct descriptors passed; /* of which the numbers count */
    bool has_events;
    size_t file_count;
    size_t size; /* of the strings */
};

/* The current directory, those that the command inherits, and perhaps the file of --events. */
#define DESCRIPTOR_COUNT (DESCRIPTORS_MAX + 2)

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(DESCRIPTOR_COUNT * sizeof(int))];
};

int handover_listen(char **name, struct error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t size = sizeof(address);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    /* Given no name, the kernel picks an abstract one. */
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address.sun_family)) < 0 ||
        listen(fd, SOMAXCONN) < 0 || getsockname(fd, (struct sockaddr *)&address, &size) < 0)
        return error_errno(error, -errno, "cannot listen on a Unix socket");
    *name = xasprintf("%.*s", (int)(size - NAME_OFFSET), address.sun_path + 1);
    return TAKE_FD(fd);
}

static void put_strings(FILE *out, const char *const *list)
{
    for (; *list; list++)
        fwrite(*list, 1, strlen(*list) + 1, out);
}

static char *encode(const struct job *job, struct header *header)
{
    AUTO_FREE char *request = json_dumps(job->request, JSON_COMPACT);
    AUTO_FREE char *strings = NULL;
    FILE *out = request ? open_memstream(&strings, &header->size) : NULL;
    if (!out)
        return NULL;

    const char *instance = paths_get()->is_private ? paths_get()->runtime : "";

    put_strings(out, (const char *[]){instance, request, NULL});
    header->file_count = job->policy_files.count;
    for (size_t i = 0; i < header->file_count; i++) {
        const struct policy_text *file = &job->policy_files.all[i];

        put_strings(out, (const char *[]){file->path, file->text, NULL});
    }
    put_strings(out, (const char *const *)job->environment);
    return fclose(out) == 0 ? TAKE_PTR(strings) : NULL;
}

static int send_job(int connection, const struct job *job)
{
    struct header header = {
        .inheritance = job->inheritance, .passed = job->passed, .has_events = job->events >= 0};
    AUTO_FREE char *strings = encode(job, &header);
    AUTO_CLOSE const int directory = open("/proc/self/cwd", O_PATH | O_CLOEXEC);
    if (!strings || directory < 0)
        return -errno;

    int fds[DESCRIPTOR_COUNT] = {directory};
    const size_t size = (1 + job->passed.count + header.has_events) * sizeof(int);
    union control control = {
        .header = {.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    const struct msghdr message = {.msg_iov = &(struct iovec){&header, sizeof(header)},
                                   .msg_iovlen = 1,
                                   .msg_control = &control,
                                   .msg_controllen = CMSG_SPACE(size)};

    memcpy(fds + 1, job->passed.fds, job->passed.count * sizeof(int));
    fds[1 + job->passed.count] = job->events;
    memcpy(CMSG_DATA(&control.header), fds, size);
    if (sendmsg(connection, &message, MSG_NOSIGNAL) < 0)
        return -errno;
    return file_write_all(connection, strings, header.size);
}

int handover_give(int listener, const struct job *job)
{
    AUTO_CLOSE int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    struct ucred peer;

    if (connection < 0 ||
        getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) < 0)
        return -errno;

    const int result = peer.uid == 0 ? send_job(connection, job) : -EPERM;
    return result < 0 ? result : TAKE_FD(connection);
}

static int receive_header(int connection, struct header *header, int *directory, struct job *job)
{
    int fds[DESCRIPTOR_COUNT];
    union control control = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){header, sizeof(*header)},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    const ssize_t got = recvmsg(connection, &message, MSG_WAITALL | MSG_CMSG_CLOEXEC);

    if (got != sizeof(*header) || header->size > PROTOCOL_MAX_BYTES ||
        header->passed.count > DESCRIPTORS_MAX || control.header.cmsg_type != SCM_RIGHTS)
        return -EPROTO;

    const size_t size = (1 + header->passed.count + header->has_events) * sizeof(int);
    if (control.header.cmsg_len != CMSG_LEN(size))
        return -EPROTO;
    memcpy(fds, CMSG_DATA(&control.header), size);
    *directory = fds[0];
    job->passed = header->passed;
    memcpy(job->passed.fds, fds + 1, job->passed.count * sizeof(int));
    job->events = header->has_events ? fds[1 + job->passed.count] : -1;
    return 0;
}

static int decode(const char *strings, const struct header *header, struct job *job)
{
    AUTO_FREE const char **list = NULL;
    size_t count = 0;

    for (size_t offset = 0; offset < header->size; offset += strlen(strings + offset) + 1)
        APPEND(list, count, strings + offset);
    if (count < 2 || header->file_count > (count - 2) / 2)
        return -EPROTO;
    APPEND(list, count, NULL);

    job->inheritance = header->inheritance;
    job->request = json_loads(list[1], 0, NULL);
    for (size_t i = 0; i < header->file_count; i++)
        policy_texts_add(&job->policy_files, list[2 + 2 * i], list[3 + 2 * i]);
    job->environment = job_copy_list(list + 2 + 2 * header->file_count);
    return job->request && setenv("EGRESSCTL_DIR", list[0], true) == 0 ? 0 : -EPROTO;
}

static int receive_job(int connection, struct job *job)
{
    struct header header;
    AUTO_CLOSE int directory = -1;
    const int result = receive_header(connection, &header, &directory, job);
    if (result < 0)
        return result;

    /* Root may be refused on a network file system, and sudo has normally stayed there anyway. */
    if (fchdir(directory) < 0 && errno != EACCES)
        return -errno;

    AUTO_FREE char *strings = xcalloc(1, header.size + 1);
    if (recv(connection, strings, header.size, MSG_WAITALL) != (ssize_t)header.size)
        return -EPROTO;
    return decode(strings, &header, job);
}

int handover_take(const char *name, struct job *job, struct error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "%s", name);
    if (fd < 0 ||
        connect(fd, (struct sockaddr *)&address, NAME_OFFSET + strlen(address.sun_path + 1)) < 0)
        return error_errno(error, -errno, "cannot reach the process that called sudo");

    int result = user_of_peer(fd, &job->user, error);
    if (result < 0)
        return result;

    const char *sudo_uid = getenv("SUDO_UID");
    if (job->user.uid == 0 || !sudo_uid || strtoul(sudo_uid, NULL, 10) != job->user.uid)
        return error_set(error, -EPERM, "the job does not come from the user who called sudo");
    result = receive_job(fd, job);
    return result < 0 ? error_errno(error, result, "cannot receive the job") : TAKE_FD(fd);
}
