#include "daemon/client.h"

#include <string.h>
#include <sys/socket.h>

#include "daemon/launch.h"
#include "daemon/protocol.h"
#include "events/text.h"
#include "util/alloc.h"
#include "util/clock.h"
#include "util/paths.h"

/* How long daemons may keep coming and going before a command gives up. */
#define START_SECONDS 30

/* Far above the time that the largest policy takes to load. */
#define REPLY_SECONDS 120

int client_check_root(struct error *error)
{
    if (geteuid() == 0)
        return 0;
    return error_set(error, -EPERM, "this command needs root: run it with sudo%s",
                     paths_get()->is_private ? " --preserve-env=EGRESSCTL_DIR" : "");
}

static int connect_to_daemon(void)
{
    const struct timeval limit = {.tv_sec = REPLY_SECONDS};
    struct sockaddr_un address;
    AUTO_CLOSE const int directory = protocol_address(paths_get()->socket, &address);
    if (directory < 0)
        return directory;

    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) < 0 ||
        connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
        return -errno;
    return TAKE_FD(fd);
}

static int send_all(int fd, const char *text)
{
    for (size_t left = strlen(text); left > 0;) {
        const ssize_t sent = send(fd, text, left, MSG_NOSIGNAL);

        if (sent < 0 && errno == EINTR)
            continue;
        if (sent < 0)
            return -errno;
        text += sent;
        left -= (size_t)sent;
    }
    return 0;
}

struct source {
    int fd;
    int failure;
};

static size_t receive_chunk(void *buffer, size_t size, void *context)
{
    struct source *source = context;
    const ssize_t got = TEMP_FAILURE_RETRY(recv(source->fd, buffer, size, 0));

    if (got < 0)
        source->failure = -errno;
    return got < 0 ? 0 : (size_t)got;
}

/*
 * -ECONNRESET and -EPIPE mean that the daemon went away before it had read the whole request, which
 * is therefore safe to repeat. -ENODATA means that it went away afterwards.
 */
static int exchange(const char *request, json_t **reply)
{
    AUTO_CLOSE const int fd = connect_to_daemon();
    if (fd < 0)
        return fd;

    struct source source = {.fd = fd, .failure = send_all(fd, request)};
    if (source.failure == 0)
        source.failure = send_all(fd, "\n");
    if (source.failure == -EAGAIN)
        return -EAGAIN;

    /* Also after a failed send: the daemon refuses a stranger without reading. */
    *reply = json_load_callback(receive_chunk, &source, JSON_DISABLE_EOF_CHECK, NULL);
    if (*reply)
        return 0;
    return source.failure ? source.failure : -ENODATA;
}

static char *encode(const json_t *request)
{
    const char *sudo_user = getenv("SUDO_USER");
    AUTO_JSON json_t *envelope = json_pack("{s:i}", "version", PROTOCOL_VERSION);

    if (sudo_user && *sudo_user)
        json_object_set_new(envelope, "sudo_user", text_to_json(sudo_user));
    if (json_object_update(envelope, (json_t *)request) < 0)
        return NULL;
    return json_dumps(envelope, JSON_COMPACT);
}

static int decode(const json_t *reply, json_t **result, struct error *error)
{
    const char *message = json_text(reply, "error");
    const int code = (int)json_integer_value(json_object_get(reply, "errno"));

    if (!json_object_get(reply, "result"))
        return error_set(error, code > 0 ? -code : -EPROTO, "%s",
                         message ? message : "the daemon's reply has no result");
    *result = json_incref(json_object_get(reply, "result"));
    return 0;
}

static int explain_failure(int code, struct error *error)
{
    const struct paths *paths = paths_get();

    if (code == -ENODATA)
        return error_set(
            error, code,
            "the daemon ended before it answered; 'egressctl list' shows what is enforced, and %s may say why",
            paths->daemon_log);
    if (code == -EAGAIN)
        return error_set(error, -ETIMEDOUT,
                         "the daemon did not answer in %d seconds; its process id is in %s",
                         REPLY_SECONDS, paths->pid);
    return error_errno(error, code, "cannot reach the daemon at %s", paths->socket);
}

int client_call(const json_t *request, json_t **result, struct error *error)
{
    int status = client_check_root(error);
    if (status < 0)
        return status;

    AUTO_FREE char *line = encode(request);
    if (!line)
        return error_set(error, -EINVAL, "cannot encode the request: is every path UTF-8?");

    uint64_t deadline = 0;
    do {
        AUTO_JSON json_t *reply = NULL;

        status = exchange(line, &reply);
        if (status == 0)
            return decode(reply, result, error);
        if (status == -ENOENT || status == -ECONNREFUSED) {
            const int launched = launch_daemon(error);

            if (launched < 0)
                return launched;
        } else if (status != -ECONNRESET && status != -EPIPE && status != -EINTR) {
            break;
        }

        /* Counted from here, since on a slow host the first launch can take longer than all of it.
         */
        if (!deadline)
            deadline = clock_ns(CLOCK_MONOTONIC) + START_SECONDS * NS_PER_SECOND;
    } while (clock_ns(CLOCK_MONOTONIC) < deadline);
    return explain_failure(status, error);
}

int client_call_running(const json_t *request, json_t **result, struct error *error)
{
    AUTO_FREE char *line = encode(request);
    AUTO_JSON json_t *reply = NULL;
    const int status = line ? exchange(line, &reply) : -EINVAL;

    return status == 0 ? decode(reply, result, error) : explain_failure(status, error);
}
