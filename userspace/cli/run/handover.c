#include "cli/run/handover.h"

#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "api/author.h"
#include "base/alloc.h"
#include "base/message.h"
#include "base/paths.h"

#define MAX_JOB_BYTES ((size_t)512 << 20)
#define MAX_STRINGS (1 << 20) /* more than exec takes */
#define NAME_OFFSET (offsetof(struct sockaddr_un, sun_path) + 1)

/* A job is these two messages. */
enum {
    /* With the current directory, the command's descriptors, and perhaps the file of --events. */
    HANDOVER_HEADER,

    /* The fixed strings, each policy file's path and text, the command, and the environment. */
    HANDOVER_STRINGS,
};

/* An empty one stands for none. */
enum {
    STRING_INSTANCE,
    STRING_REQUEST,
    STRING_CA_KEY,
    STRING_SIGN_KEY,
    STRING_BY,
    STRING_REASON,
    FIXED_STRINGS,
};

/* No member is a bool, since the sender may put any byte there. */
struct header {
    struct job_inheritance inheritance;
    struct descriptors passed; /* of which the numbers count */
    size_t file_count, word_count;
    uint8_t has_events, quiet, fail_on_deny;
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

static char *encode(const struct job *job, const struct header *header, size_t *size)
{
    AUTO_JSON json_t *json = fields_write(api_attach_fields, &job->request);
    AUTO_FREE char *request = json_dumps(json, JSON_COMPACT);
    AUTO_FREE char *strings = NULL;
    FILE *out = request ? open_memstream(&strings, size) : NULL;
    if (!out)
        return NULL;

    const char *const fixed[FIXED_STRINGS + 1] = {
        [STRING_INSTANCE] = paths_get()->is_private ? paths_get()->runtime : "",
        [STRING_REQUEST] = request,
        [STRING_CA_KEY] = job->key_files[0] ?: "",
        [STRING_SIGN_KEY] = job->key_files[1] ?: "",
        [STRING_BY] = author_of_process()->name ?: "",
        [STRING_REASON] = author_of_process()->note ?: ""};

    put_strings(out, fixed);
    for (size_t i = 0; i < header->file_count; i++) {
        const struct policy_text *file = &job->policy_files.all[i];

        put_strings(out, (const char *[]){file->path, file->text, NULL});
    }
    if (header->word_count)
        put_strings(out, (const char *const *)job->command);
    for (size_t i = 0; i < job->environment.count; i++)
        put_strings(out, (const char *[]){job->environment.items[i], NULL});
    return fclose(out) == 0 ? TAKE_PTR(strings) : NULL;
}

/* A member's policy files are reviewed in the member's half. */
int handover_send(int connection, const struct job *job, enum handover_source source)
{
    const bool is_members = source == HANDOVER_FROM_MEMBER;
    struct header header = {.inheritance = job->inheritance,
                            .passed = job->passed,
                            .file_count = is_members ? 0 : job->policy_files.count,
                            .has_events = job->events >= 0,
                            .quiet = job->quiet,
                            .fail_on_deny = job->fail_on_deny};

    while (is_members && job->command[header.word_count])
        header.word_count++;

    size_t size = 0;
    AUTO_FREE char *strings = encode(job, &header, &size);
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

    const int result =
        peer.uid == 0 ? handover_send(connection, job, HANDOVER_FROM_SUDOER) : -EPERM;
    return result < 0 ? result : TAKE_FD(connection);
}

static int take_descriptors(struct message *message, const struct header *header, struct job *job)
{
    const size_t count = header->passed.count;

    if (count > DESCRIPTORS_MAX || header->has_events > 1 ||
        message->fd_count != 1 + count + header->has_events)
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

static const char *unless_empty(const char *text)
{
    return *text ? text : NULL;
}

/* `job` keeps the strings, which take the place of its arguments. */
static void take_options(const char *const *list, const struct header *header, struct job *job)
{
    struct strings *options = &job->received;

    for (size_t i = 0; i < FIXED_STRINGS + header->word_count; i++)
        strings_add(options, i == STRING_REQUEST ? "" : list[i]);
    APPEND(options->items, options->count, NULL);
    job->arguments = job->command = options->items + FIXED_STRINGS;
    job->key_files[0] = unless_empty(options->items[STRING_CA_KEY]);
    job->key_files[1] = unless_empty(options->items[STRING_SIGN_KEY]);
    *author_of_process() = (struct author){.name = unless_empty(options->items[STRING_BY]),
                                           .note = unless_empty(options->items[STRING_REASON])};
    job->quiet = header->quiet;
    job->fail_on_deny = header->fail_on_deny;
}

static int decode(const struct message *strings, const struct header *header, struct job *job,
                  enum handover_source source)
{
    const char *text = strings->data;
    AUTO_FREE const char **list = NULL;
    size_t count = 0;

    for (size_t at = 0; at < strings->size && count <= MAX_STRINGS; at += strlen(text + at) + 1)
        APPEND(list, count, text + at);
    if (count > MAX_STRINGS || header->file_count > count || header->word_count > count)
        return -EPROTO;

    const size_t variables = FIXED_STRINGS + 2 * header->file_count + header->word_count;
    if (!list || variables > count ||
        (source == HANDOVER_FROM_MEMBER && (header->file_count || *list[STRING_INSTANCE])))
        return -EPROTO;

    AUTO_JSON json_t *request = json_loads(list[STRING_REQUEST], 0, NULL);
    if (fields_read(api_attach_fields, request, &job->request, &(struct error){0}) < 0)
        return -EPROTO;
    job->inheritance = header->inheritance;
    for (size_t i = FIXED_STRINGS; i < FIXED_STRINGS + 2 * header->file_count; i += 2)
        policy_texts_add(&job->policy_files, list[i], list[i + 1]);
    for (size_t i = variables; i < count; i++)
        strings_add(&job->environment, list[i]);
    if (source == HANDOVER_FROM_SUDOER)
        return setenv("EGRESSCTL_DIR", list[STRING_INSTANCE], true) == 0 ? 0 : -EPROTO;
    take_options(list, header, job);
    return 0;
}

int handover_receive(int connection, struct job *job, enum handover_source source)
{
    const struct message_limits header_limits = {sizeof(struct header), DESCRIPTORS_MAX + 2};
    const struct message_limits limits = {
        .size = source == HANDOVER_FROM_MEMBER ? HANDOVER_MEMBER_MEGABYTES << 20 : MAX_JOB_BYTES};
    CLEANUP(message_clear) struct message first = {0};
    CLEANUP(message_clear) struct message second = {0};
    const int result = message_receive(connection, header_limits, &first)
                           ?: message_receive(connection, limits, &second);
    if (result < 0)
        return result;

    const struct header *header = MESSAGE_AS(&first, struct header);
    if (!header || first.type != HANDOVER_HEADER || second.type != HANDOVER_STRINGS)
        return -EPROTO;
    return take_descriptors(&first, header, job) ?: decode(&second, header, job, source);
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
    result = handover_receive(fd, job, HANDOVER_FROM_SUDOER);
    return result < 0 ? error_errno(error, result, "cannot receive the job") : TAKE_FD(fd);
}
