#include "api/client.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "api/author.h"
#include "api/errors.h"
#include "api/instance.h"
#include "api/launch.h"
#include "api/member.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/paths.h"
#include "base/unix_http.h"

/* How long daemons may keep coming and going before a command gives up. */
#define START_SECONDS 30
/* Far above the time that the largest policy takes to load. */
#define REPLY_MS 120000
/* After `cancel`, a daemon that works still has its answer heard. */
#define CANCEL_MS 500
/* For the answer, once `if_slow` has done the work. */
#define DONE_MS 2000
#define MEMBER_WAIT_MS 2000
/* connect() cannot be polled while a frozen daemon's backlog is full, so it waits in steps. */
#define CONNECT_STEP_MS 25
/* In place of a status, which has three digits. */
#define STREAM_BEGUN 1000

struct exchange {
    struct api_call call;
    char *path, *headers, *body;
    bool is_done; /* by `if_slow` */
};

static void exchange_clear(struct exchange *exchange)
{
    free(exchange->path);
    free(exchange->headers);
    free(exchange->body);
}

int api_check_root(struct error *error)
{
    if (geteuid() == 0)
        return 0;
    return error_set(error, -EACCES, "this command needs root: run it with sudo%s",
                     paths_get()->is_private ? " --preserve-env=EGRESSCTL_DIR" : "");
}

static char *percent_encode(const char *text)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        fprintf(out, isalnum(*c) || strchr("-_.", *c) ? "%c" : "%%%02X", *c);
    return text_stream_close(&stream);
}

static void put_header(FILE *out, const char *name, const char *text)
{
    AUTO_FREE char *value = percent_encode(text ?: "");

    if (*value)
        fprintf(out, "%s: %s\r\n", name, value);
}

static char *headers_of(const struct author *author)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    fprintf(out, API_SENT ": %" PRIu64 "\r\n", clock_ns(CLOCK_BOOTTIME));
    put_header(out, API_SUDO_USER, getenv("SUDO_USER"));
    put_header(out, API_KUBERNETES_USER, author->kubernetes_user);
    put_header(out, API_BY, author->name);
    put_header(out, API_NOTE, author->note);
    return text_stream_close(&stream);
}

char *api_filter_query(const char *sandbox, const struct labels *labels)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);
    AUTO_FREE char *name = percent_encode(sandbox ?: "");

    if (sandbox)
        fprintf(out, "sandbox=%s", name);
    for (size_t i = 0; labels && i < labels->count; i++) {
        AUTO_FREE char *key = percent_encode(labels->items[i].key);
        AUTO_FREE char *value = percent_encode(labels->items[i].value);

        fprintf(out, "%slabel=%s%%3D%s", sandbox || i ? "&" : "", key, value);
    }
    return text_stream_close(&stream);
}

static int encode(struct exchange *exchange, struct error *error)
{
    const struct api_call *call = &exchange->call;
    const char *gap = strstr(call->path, "%s");
    const struct author author = {call->by ?: author_of_process()->name,
                                  call->reason ?: author_of_process()->note,
                                  author_of_process()->kubernetes_user};
    AUTO_FREE char *name = percent_encode(call->name ?: "");
    AUTO_JSON json_t *body = call->fields ? fields_write(call->fields, call->body) : NULL;

    exchange->path =
        gap ? xasprintf("/v1/%.*s%s%s", (int)(gap - call->path), call->path, name, gap + 2)
            : xasprintf("/v1/%s", call->path);
    exchange->headers = headers_of(&author);
    exchange->body = body ? json_dumps(body, JSON_COMPACT) : NULL;
    if (call->fields && !exchange->body)
        return error_set(error, -EINVAL, "cannot encode the request: is every path UTF-8?");
    return author_check(&author, error);
}

static void run_meanwhile(struct api_call *call)
{
    if (call->meanwhile)
        TAKE(call->meanwhile, NULL)(call->context);
}

static void note_slow(struct exchange *exchange)
{
    struct api_call *call = &exchange->call;

    if (call->if_slow && TAKE(call->if_slow, NULL)(call->context)) {
        exchange->is_done = true;
        call->timeout_ms = DONE_MS;
    }
}

static int connect_daemon(struct exchange *exchange)
{
    const struct api_call *call = &exchange->call;
    struct pollfd cancel = {call->cancel ? *call->cancel : -1, POLLIN, 0};

    for (int waited_ms = 0; waited_ms < call->timeout_ms; waited_ms += CONNECT_STEP_MS) {
        const int fd = unix_http_connect(paths_get()->socket, CONNECT_STEP_MS);

        if (fd != -EAGAIN)
            return fd;
        if (poll(&cancel, 1, 0) > 0)
            return -ECANCELED;
        note_slow(exchange);
    }
    return -EAGAIN;
}

/* With room for all of the request, sending does not wait for a daemon that is frozen. */
static int send_request(const struct exchange *exchange, int fd)
{
    const struct timeval limit = clock_timeval((uint64_t)exchange->call.timeout_ms * NS_PER_MS);

    setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &(int){INT_MAX / 2}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
    if (exchange->call.stream)
        return unix_http_send_for_stream(fd, exchange->path, exchange->headers);
    return unix_http_send(fd, exchange->call.method, exchange->path, exchange->headers,
                          exchange->body);
}

static int await_reply(struct exchange *exchange, int fd)
{
    const struct api_call *call = &exchange->call;
    struct pollfd fds[] = {{fd, POLLIN, 0}, {call->cancel ? *call->cancel : -1, POLLIN, 0}};

    if (call->if_slow && TEMP_FAILURE_RETRY(poll(fds, 1, call->patience_ms)) == 0)
        note_slow(exchange);
    if (TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), call->timeout_ms)) == 0)
        return -EAGAIN;
    return fds[0].revents || TEMP_FAILURE_RETRY(poll(fds, 1, CANCEL_MS)) > 0 ? 0 : -ECANCELED;
}

/*
 * Returns the status of the reply. -ECONNRESET and -EPIPE mean that the daemon went away before it
 * had read the whole request, which is therefore safe to repeat. -ENODATA means that it went away
 * afterwards.
 */
static int try_once(struct exchange *exchange, char **reply)
{
    struct api_call *call = &exchange->call;
    AUTO_CLOSE int fd = connect_daemon(exchange);
    struct ucred server;

    if (fd < 0)
        return fd;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &server, &(socklen_t){sizeof(server)}) < 0 ||
        server.uid != 0)
        return -EKEYREJECTED;

    const int sent = send_request(exchange, fd);
    if (sent == -EAGAIN)
        return sent;
    run_meanwhile(call);

    /* Also after a failed send: the daemon refuses a stranger without reading. */
    const int waited = await_reply(exchange, fd);
    if (waited == 0 && call->stream && unix_http_peek_ok(fd)) {
        *call->stream = TAKE_FD(fd);
        return STREAM_BEGUN;
    }

    const int status = waited < 0 ? waited : unix_http_receive(fd, reply);
    return status == -ENODATA && sent < 0 ? sent : status;
}

static int explain_failure(const struct api_call *call, int code, struct error *error)
{
    const struct paths *paths = paths_get();

    if (code == -ENODATA)
        return error_set(
            error, -ECONNABORTED,
            "the daemon ended before it answered; 'egressctl list' shows what is enforced, and %s may say why",
            paths->daemon_log);
    if (code == -EKEYREJECTED)
        return error_set(error, -EACCES, "%s is served by a process that is not root's",
                         paths->socket);
    if (code == -EAGAIN)
        return error_set(error, -ETIMEDOUT,
                         "the daemon did not answer in %d seconds; its process id is in %s",
                         call->timeout_ms / 1000, paths->pid);
    if (code == -ECANCELED)
        return error_set(error, code, "gave up waiting for the daemon");
    if (geteuid() != 0 && (code == -ENOENT || code == -ECONNREFUSED))
        return error_set(
            error, -ECONNREFUSED,
            "no daemon is running; your next 'egressctl run' starts it, and so does 'sudo egressctl list'");
    /* So it is for a moment at each start, which a follower must outlast. */
    if (geteuid() != 0 && code == -EACCES)
        return error_set(error, -ECONNREFUSED,
                         "the daemon has not opened %s to the group " MEMBER_GROUP
                         "; root can restart it with 'egressctl daemon --stop'",
                         paths->socket);
    error_errno(error, code, "cannot reach the daemon at %s", paths->socket);
    /* Never -ENOENT, which says that there is no such sandbox. */
    return -ECONNREFUSED;
}

static int decode(const struct api_call *call, int status, const char *text, json_t **reply,
                  struct error *error)
{
    AUTO_JSON json_t *json = json_loads(text, 0, NULL);

    if (status / 100 != 2)
        return json ? api_error_from_json(json, error)
                    : error_set(error, -EIO, "the daemon refused the request: status %d", status);
    if (!json)
        return explain_failure(call, -ENODATA, error);
    if (reply)
        *reply = TAKE_PTR(json);
    return 0;
}

/* A daemon from before the API holds the lock, and will never serve it. */
static int start_daemon(struct error *error)
{
    struct stat status;

    if (lstat(paths_get()->old_socket, &status) == 0 && S_ISSOCK(status.st_mode) &&
        access(paths_get()->socket, F_OK) < 0)
        instance_stop(error);
    return launch_daemon(error) < 0 ? -ECONNREFUSED : 0;
}

/* A member starts no daemon, and waits a moment for one that is starting. */
static bool await_daemon(int status, int *waited_ms)
{
    if ((status != -ECONNREFUSED && status != -EACCES) || *waited_ms >= MEMBER_WAIT_MS)
        return false;
    poll(NULL, 0, CONNECT_STEP_MS);
    *waited_ms += CONNECT_STEP_MS;
    return true;
}

/* The usual instance's state is under /run, so without it no sandbox has been made since the boot.
 */
static bool lists_nothing(const struct api_call *call, int status)
{
    const size_t length = strcspn(call->path, "?");

    return status == -ENOENT && strcmp(call->method, "GET") == 0 &&
           (strncmp(call->path, "sandboxes", length) == 0 ||
            strncmp(call->path, "requests", length) == 0) &&
           access(paths_get()->state, F_OK) < 0 && errno == ENOENT;
}

static int exchange_run(struct exchange *exchange, json_t **reply, struct error *error)
{
    struct api_call *call = &exchange->call;
    uint64_t deadline = 0;
    int status, waited_ms = 0;

    do {
        AUTO_FREE char *text = NULL;

        status = try_once(exchange, &text);
        /* A daemon that is stopping has done nothing, and the next one will serve. */
        if (status == api_error_status(-EAGAIN) && !call->needs_running)
            status = -ECONNRESET;
        if (status == STREAM_BEGUN)
            return 0;
        if (status >= 0)
            return decode(call, status, text, reply, error);
        note_slow(exchange);
        if (call->needs_running)
            break;
        if (geteuid() != 0 && status != -ECONNRESET && status != -EPIPE) {
            if (lists_nothing(call, status))
                return decode(call, 200, "[]", reply, error);
            if (!await_daemon(status, &waited_ms))
                break;
        } else if (status == -ENOENT || status == -ECONNREFUSED) {
            const int started = start_daemon(error);

            if (started < 0)
                return started;
        } else if (status != -ECONNRESET && status != -EPIPE && status != -EINTR) {
            break;
        }
        /* Counted from here: on a slow host the first launch can take longer than all of it. */
        if (!deadline)
            deadline = clock_ns(CLOCK_MONOTONIC) +
                       (exchange->is_done ? DONE_MS * NS_PER_MS : START_SECONDS * NS_PER_SECOND);
    } while (clock_ns(CLOCK_MONOTONIC) < deadline);
    return explain_failure(call, status, error);
}

int api_call(const struct api_call *call, json_t **reply, struct error *error)
{
    CLEANUP(exchange_clear) struct exchange exchange = {.call = *call};
    int result = member_check_caller(error);

    /* What it does without the daemon needs root. */
    if (geteuid() != 0)
        exchange.call.if_slow = NULL;
    exchange.call.timeout_ms = call->timeout_ms ?: REPLY_MS;
    if (result == 0)
        result = instance_check(error);
    if (result == 0)
        result = encode(&exchange, error);
    if (result == 0)
        result = exchange_run(&exchange, reply, error);
    run_meanwhile(&exchange.call);
    return result;
}

void api_nudge(void)
{
    closep(&(const int){unix_http_connect(paths_get()->socket, 1)});
}
