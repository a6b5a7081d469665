#include "cli/run/handover.h"

#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/alloc.h"
#include "base/message.h"
#include "base/paths.h"

#define MAX_JOB_BYTES ((size_t)512 << 20)
#define NAME_OFFSET (offsetof(struct sockaddr_un, sun_path) + 1)

/* A job is these two messages. */
enum {
    /* With the current directory, the command's descriptors, and perhaps the file of --events. */
    HANDOVER_HEADER,

    /* The instance's directory, the request, each policy file's path and text, the environment. */
    HANDOVER_STRINGS,
};

struct header {
    struct job_inheritance inheritance;
    struct descriptors passed; /* of which the numbers count */
    bool has_events;
    size_t file_count;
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

static char *encode(const struct job *job, size_t *size)
{
    AUTO_JSON json_t *json = fields_write(api_attach_fields, &job->request);
    AUTO_FREE char *request = json_dumps(json, JSON_COMPACT);
    AUTO_FREE char *strings = NULL;
    FILE *out = request ? open_memstream(&strings, size) : NULL;
    if (!out)
        return NULL;

    const char *instance = paths_get()->is_private ? paths_get()->runtime : "";

    put_strings(out, (const char *[]){instance, request, NULL});
    for (size_t i = 0; i < job->policy_files.count; i++) {
        const struct policy_text *file = &job->policy_files.all[i];

        put_strings(out, (const char *[]){file->path, file->text, NULL});
    }
    for (size_t i = 0; i < job->environment.count; i++)
        put_strings(out, (const char *[]){job->environment.items[i], NULL});
    return fclose(out) == 0 ? TAKE_PTR(strings) : NULL;
}

static int send_job(int connection, const struct job *job)
{
    const struct header header = {.inheritance = job->inheritance,
                                  .passed = job->passed,
                                  .has_events = job->events >= 0,
                                  .file_count = job->policy_files.count};
    size_t size = 0;
    AUTO_FREE char *strings = encode(job, &size);
    AUTO_CLOSE const int directory = open("/proc/self/cwd", O_PATH | O_CLOEXEC);
    if (!strings || directory < 0)
        return -errno;

    int fds[DESCRIPTORS_MAX + 2] = {directory};
    const struct message first = {HANDOVER_HEADER, sizeof(header), &header,
                                  1 + job->passed.count + header.has_events, fds};
    const struct message second = {.type = HANDOVER_STRINGS, .size = size, .data = strings};

    memcpy(fds + 1, job->passed.fds, job->passed.count * sizeof(int));
    fds[1 + job->passed.count] = job->events;
    return message_send(connection, &first) ?: message_send(connection, &second);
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

static int take_descriptors(struct message *message, const struct header *header, struct job *job)
{
    const size_t count = header->passed.count;

    if (count > DESCRIPTORS_MAX || message->fd_count != 1 + count + header->has_events)
        return -EPROTO;
    if (message->fds[0] < 0)
        return -EMFILE;
    job->passed = header->passed;
    for (size_t i = 0; i < count; i++)
        job->passed.fds[i] = TAKE_FD(message->fds[1 + i]);
    job->events = header->has_events ? TAKE_FD(message->fds[1 + count]) : -1;

    /* Root may be refused on a network file system, and sudo has normally stayed there anyway. */
    return fchdir(message->fds[0]) < 0 && errno != EACCES ? -errno : 0;
}

static int decode(const char *strings, size_t size, const struct header *header, struct job *job)
{
    AUTO_FREE const char **list = NULL;
    size_t count = 0;

    for (size_t offset = 0; offset < size; offset += strlen(strings + offset) + 1)
        APPEND(list, count, strings + offset);
    if (count < 2 || header->file_count > (count - 2) / 2)
        return -EPROTO;

    AUTO_JSON json_t *request = json_loads(list[1], 0, NULL);
    if (fields_read(api_attach_fields, request, &job->request, &(struct error){0}) < 0)
        return -EPROTO;
    job->inheritance = header->inheritance;
    for (size_t i = 0; i < header->file_count; i++)
        policy_texts_add(&job->policy_files, list[2 + 2 * i], list[3 + 2 * i]);
    for (size_t i = 2 + 2 * header->file_count; i < count; i++)
        strings_add(&job->environment, list[i]);
    return setenv("EGRESSCTL_DIR", list[0], true) == 0 ? 0 : -EPROTO;
}

static int receive_job(int connection, struct job *job)
{
    const struct message_limits limits = {MAX_JOB_BYTES, DESCRIPTORS_MAX + 2};
    CLEANUP(message_clear) struct message first = {0};
    CLEANUP(message_clear) struct message second = {0};
    const int result =
        message_receive(connection, limits, &first) ?: message_receive(connection, limits, &second);
    if (result < 0)
        return result;

    const struct header *header = MESSAGE_AS(&first, struct header);
    if (!header || first.type != HANDOVER_HEADER || second.type != HANDOVER_STRINGS)
        return -EPROTO;
    return take_descriptors(&first, header, job) ?: decode(second.data, second.size, header, job);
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
