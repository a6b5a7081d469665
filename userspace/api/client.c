#include "api/client.h"

#include <string.h>
#include <sys/socket.h>

#include "api/instance.h"
#include "api/launch.h"
#include "api/protocol.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/paths.h"
#include "events/text.h"

/* How long daemons may keep coming and going before a command gives up. */
#define START_SECONDS 30

/* Far above the time that the largest policy takes to load. */
#define REPLY_SECONDS 120

DEFINE_CLEANUP(struct evbuffer *, evbuffer_free)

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

    struct ucred server;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &server, &(socklen_t){sizeof(server)}) < 0)
        return -errno;
    return server.uid == 0 ? TAKE_FD(fd) : -EKEYREJECTED;
}

static int send_all(int fd, struct evbuffer *request)
{
    const uint8_t *bytes = evbuffer_pullup(request, -1);

    for (size_t left = evbuffer_get_length(request); left > 0;) {
        const ssize_t sent = TEMP_FAILURE_RETRY(send(fd, bytes, left, MSG_NOSIGNAL));

        if (sent < 0)
            return -errno;
        bytes += sent;
        left -= (size_t)sent;
    }
    return 0;
}

static int receive(int fd, json_t **reply)
{
    CLEANUP(protocol_reader_clear) struct protocol_reader reader = {0};
    CLEANUP(evbuffer_freep) struct evbuffer *in = evbuffer_new();
    int result = in ? -EAGAIN : -ENOMEM;

    while (result == -EAGAIN) {
        const long got = TEMP_FAILURE_RETRY(evbuffer_read(in, fd, -1));

        if (got <= 0)
            return got < 0 ? -errno : -ENODATA;
        result = protocol_read(&reader, in, reply, &(struct error){0});
    }
    return result;
}

/*
 * -ECONNRESET and -EPIPE mean that the daemon went away before it had read the whole request, which
 * is therefore safe to repeat. -ENODATA means that it went away afterwards.
 */
static int exchange(struct evbuffer *request, struct client_errand *errand, json_t **reply)
{
    AUTO_CLOSE const int fd = connect_to_daemon();
    if (fd < 0)
        return fd;

    const int sent = send_all(fd, request);
    if (sent == -EAGAIN)
        return sent;
    if (errand && errand->run)
        TAKE(errand->run, NULL)(errand->context);

    /* Also after a failed send: the daemon refuses a stranger without reading. */
    const int received = receive(fd, reply);
    return received == -ENODATA && sent < 0 ? sent : received;
}

static struct evbuffer *encode(const json_t *request)
{
    const char *sudo_user = getenv("SUDO_USER");
    AUTO_JSON json_t *envelope = json_pack("{s:i}", "version", PROTOCOL_VERSION);
    CLEANUP(evbuffer_freep) struct evbuffer *out = evbuffer_new();

    if (sudo_user && *sudo_user)
        json_object_set_new(envelope, "sudo_user", text_to_json(sudo_user));
    if (!out || json_object_update(envelope, (json_t *)request) < 0 ||
        protocol_write(envelope, out) < 0)
        return NULL;
    return TAKE_PTR(out);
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
    if (code == -EKEYREJECTED)
        return error_set(error, -EPERM, "%s is served by a process that is not root's",
                         paths->socket);
    if (code == -EAGAIN)
        return error_set(error, -ETIMEDOUT,
                         "the daemon did not answer in %d seconds; its process id is in %s",
                         REPLY_SECONDS, paths->pid);
    return error_errno(error, code, "cannot reach the daemon at %s", paths->socket);
}

static int call(const json_t *request, struct client_errand *errand, json_t **result,
                struct error *error)
{
    int status = client_check_root(error);
    if (status == 0)
        status = instance_check(error);
    if (status < 0)
        return status;

    CLEANUP(evbuffer_freep) struct evbuffer *encoded = encode(request);
    if (!encoded)
        return error_set(error, -EINVAL, "cannot encode the request: is every path UTF-8?");

    uint64_t deadline = 0;
    do {
        AUTO_JSON json_t *reply = NULL;

        status = exchange(encoded, errand, &reply);
        if (status == 0)
            return decode(reply, result, error);
        if (status == -ENOENT || status == -ECONNREFUSED) {
            const int launched = launch_daemon(error);

            if (launched < 0)
                return launched;
        } else if (status != -ECONNRESET && status != -EPIPE && status != -EINTR) {
            break;
        }

        /* Counted from here: on a slow host the first launch can take longer than all of it. */
        if (!deadline)
            deadline = clock_ns(CLOCK_MONOTONIC) + START_SECONDS * NS_PER_SECOND;
    } while (clock_ns(CLOCK_MONOTONIC) < deadline);
    return explain_failure(status, error);
}

int client_call(const json_t *request, json_t **result, struct error *error)
{
    return call(request, NULL, result, error);
}

int client_call_meanwhile(const json_t *request, struct client_errand errand, json_t **result,
                          struct error *error)
{
    const int status = call(request, &errand, result, error);

    if (errand.run)
        errand.run(errand.context);
    return status;
}

int client_call_running(const json_t *request, json_t **result, struct error *error)
{
    CLEANUP(evbuffer_freep) struct evbuffer *encoded = encode(request);
    AUTO_JSON json_t *reply = NULL;
    const int status = encoded ? exchange(encoded, NULL, &reply) : -EINVAL;

    return status == 0 ? decode(reply, result, error) : explain_failure(status, error);
}
