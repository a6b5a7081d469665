#include "daemon/api/server.h"

#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "api/client.h"
#include "api/errors.h"
#include "api/peer.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/paths.h"
#include "base/unix_http.h"
#include "daemon/api/events.h"
#include "daemon/api/routes.h"
#include "daemon/controls/controls.h"
#include "daemon/lifecycle.h"

#define IDLE_SECONDS 60
#define MAX_HEADER_BYTES 16384
/* After a failed accept, which usually means that descriptors have run out. */
#define ACCEPT_PAUSE_NS (100 * NS_PER_MS)
/* By then the loop has read the requests of all connections that it has accepted. */
#define SETTLE_NS NS_PER_MS
/* A smaller body is read in less time than it takes to step off the loop. */
#define SMALL_BODY_BYTES 4096

DEFINE_CLEANUP(struct evbuffer *, evbuffer_free)

static struct {
    struct tables *tables;
    struct evhttp *http;
    struct evconnlistener *listener;
    struct timer resume, settle;
    /* A request that is still unread was sent after the first. The others are its next values. */
    uint64_t heard_ns, settling_ns, accepted_ns;
    bool is_started, is_stopped;
    struct task_queue waiting;
    struct actor *peers; /* by the descriptor of their connection */
    size_t peer_count;
} server;

static int add_bytes(const char *bytes, size_t size, void *buffer)
{
    return evbuffer_add(buffer, bytes, size);
}

/* Takes over `reply`. */
static void encode(json_t *reply, struct evbuffer *out)
{
    json_dump_callback(reply, add_bytes, out, JSON_COMPACT);
    evbuffer_add(out, "\n", 1);
    json_decref(reply);
}

static void send_reply(struct evhttp_request *http, int status, json_t *reply)
{
    CLEANUP(evbuffer_freep) struct evbuffer *out = evbuffer_new();

    OFF_LOOP(encode(reply, out));
    evhttp_add_header(evhttp_request_get_output_headers(http), "Content-Type", "application/json");
    evhttp_send_reply(http, status, NULL, out);
}

static void send_error(struct evhttp_request *http, int code, const struct error *error)
{
    send_reply(http, api_error_status(code), api_error_to_json(code, error));
}

static const char *method_of(const struct evhttp_request *http)
{
    switch (evhttp_request_get_command(http)) {
    case EVHTTP_REQ_GET:
        return "GET";
    case EVHTTP_REQ_POST:
        return "POST";
    case EVHTTP_REQ_DELETE:
        return "DELETE";
    case EVHTTP_REQ_PUT:
        return "PUT";
    default:
        return "";
    }
}

static int handle(const struct route *route, struct call *call)
{
    while (!server.is_started)
        task_wait(&server.waiting, TASK_NO_TIMEOUT);
    if (!route->is_urgent)
        lifecycle_notice_removals();
    if (route->sandbox == SANDBOX_UNNEEDED)
        return route->handle(call);

    /* While this waits, the name may pass to the workload's next sandbox. */
    for (struct sandbox *found; (found = sandboxes_resolve(call->name));) {
        const bool locks = route->sandbox == SANDBOX_LOCKED;

        call->sandbox = locks ? sandbox_lock(found) : sandbox_hold(found);
        if (!call->sandbox)
            continue;

        const int result = route->handle(call);
        const bool has_passed = result == -ESTALE && found->phase == SANDBOX_ENDED;

        (locks ? sandbox_unlock : sandbox_release)(found);
        if (!has_passed)
            return result;
    }
    return error_set(&call->error, -ENOENT, "no sandbox is named '%s'; 'egressctl list' shows them",
                     call->name);
}

static int read_and_handle(const struct route *route, struct call *call)
{
    CLEANUP(evbuffer_freep) struct evbuffer *bytes = evbuffer_new();
    void *body = NULL;

    evbuffer_add_buffer(bytes, evhttp_request_get_input_buffer(call->http));

    const bool is_small = evbuffer_get_length(bytes) <= SMALL_BODY_BYTES;
    int result = is_small ? routes_read_body(route, bytes, &body, &call->error)
                          : OFF_LOOP(routes_read_body(route, bytes, &body, &call->error));
    call->body = body;
    if (result == 0)
        result = handle(route, call);
    if (is_small)
        routes_free_body(route, body);
    else
        OFF_LOOP(routes_free_body(route, body));
    return result;
}

static void call_free(struct call *call)
{
    evhttp_clear_headers(&call->query);
    json_decref(call->reply);
    free(call->name);
    free(call->by.comm);
    free(call->by.sudo_user);
    free(call);
}

static void serve(void *context)
{
    struct call *call = context;
    int result;
    const struct route *route =
        routes_find(method_of(call->http), evhttp_request_get_uri(call->http), call, &result);

    if (route)
        result = read_and_handle(route, call);
    if (result < 0)
        send_error(call->http, result, &call->error);
    else if (call->http)
        send_reply(call->http, HTTP_OK, TAKE_PTR(call->reply));
    call_free(call);
}

static void on_request(struct evhttp_request *http, void *context)
{
    struct bufferevent *stream =
        evhttp_connection_get_bufferevent(evhttp_request_get_connection(http));
    const struct evkeyvalq *headers = evhttp_request_get_input_headers(http);
    const char *user = evhttp_find_header(headers, API_SUDO_USER);
    const char *sent = evhttp_find_header(headers, API_SENT);
    const struct actor *peer = &server.peers[bufferevent_getfd(stream)];
    struct call *call = xcalloc(1, sizeof(*call));

    (void)context;
    /* A client that has closed its own half still gets its answer. */
    bufferevent_disable(stream, EV_READ);
    *call = (struct call){
        .tables = server.tables, .http = http, .by = {.uid = peer->uid, .pid = peer->pid}};
    call->arrived_ns = clock_ns(CLOCK_BOOTTIME);
    call->sent_ns = sent ? strtoull(sent, NULL, 10) : server.heard_ns;
    string_set(&call->by.comm, peer->comm);
    call->by.sudo_user = user ? evhttp_uridecode(user, false, NULL) : NULL;

    if (!server.is_stopped && task_start(serve, call) == 0)
        return;
    error_set(&call->error, 0, "the daemon %s; nothing was done, so ask again",
              server.is_stopped ? "is stopping" : "cannot start a thread");
    send_error(http, -EAGAIN, &call->error);
    call_free(call);
}

/* A stranger is answered at once and read no further, so it can hold nothing of the daemon's. */
static void refuse(int fd, int code, const struct error *error)
{
    CLEANUP(evbuffer_freep) struct evbuffer *out = evbuffer_new();

    evbuffer_add_printf(out,
                        "HTTP/1.1 %d Forbidden\r\nContent-Type: application/json\r\n"
                        "Connection: close\r\n\r\n",
                        api_error_status(code));
    encode(api_error_to_json(code, error), out);
    evbuffer_write(out, fd);
    shutdown(fd, SHUT_RDWR);
}

/*
 * libevent has no hook for a new connection that has its descriptor, so this sees each one's first
 * bytes before the parser does. A stranger's it keeps discarding.
 */
static void on_bytes(struct evbuffer *input, const struct evbuffer_cb_info *info, void *stream)
{
    const int fd = bufferevent_getfd(stream);
    struct actor peer = {0};
    struct error error;

    if (!info->n_added)
        return;

    const int result = peer_admit(fd, &peer, &error);
    if (result < 0) {
        evbuffer_drain(input, evbuffer_get_length(input));
        refuse(fd, result, &error);
        return;
    }
    while (server.peer_count <= (size_t)fd)
        APPEND(server.peers, server.peer_count, (struct actor){0});
    free(TAKE(server.peers[fd], peer).comm);
    evbuffer_remove_cb(input, on_bytes, stream);
}

static void settle(void *context)
{
    (void)context;
    server.heard_ns = TAKE(server.settling_ns, server.accepted_ns);
    if (server.heard_ns != server.settling_ns)
        timer_start(&server.settle, SETTLE_NS);
}

static struct bufferevent *on_connection(struct event_base *loop, void *context)
{
    struct bufferevent *stream = bufferevent_socket_new(loop, -1, BEV_OPT_CLOSE_ON_FREE);

    (void)context;
    /* Without this, libevent would make one that lets anyone in. */
    if (!stream || !evbuffer_add_cb(bufferevent_get_input(stream), on_bytes, stream))
        abort();
    /* A command that has acted without the daemon connects afterwards. */
    controls_look_soon();
    server.accepted_ns = clock_ns(CLOCK_BOOTTIME);
    if (!server.settle.due_ns)
        server.settling_ns = server.accepted_ns;
    timer_start(&server.settle, SETTLE_NS);
    return stream;
}

static void on_accept_error(struct evconnlistener *listener, void *context)
{
    (void)context;
    log_message("cannot accept a command: %s", strerror(errno));
    evconnlistener_disable(listener);
    timer_start(&server.resume, ACCEPT_PAUSE_NS);
}

static void resume(void *context)
{
    (void)context;
    if (!server.is_stopped)
        evconnlistener_enable(server.listener);
}

/* The daemon's umask keeps everyone but root from connecting. */
static int listen_at(const char *path)
{
    struct sockaddr_un address;
    AUTO_CLOSE const int directory = unix_address(path, &address);
    if (directory < 0)
        return directory;

    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    unlink(path);
    if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return -errno;
    return TAKE_FD(fd);
}

int api_server_open(struct tables *tables, struct error *error)
{
    server.heard_ns = clock_ns(CLOCK_BOOTTIME);

    const int fd = listen_at(paths_get()->socket);

    if (fd < 0)
        return error_errno(error, fd, "cannot listen on %s", paths_get()->socket);
    server.tables = tables;
    server.resume.run = resume;
    server.settle.run = settle;
    server.http = evhttp_new(tasks_loop());
    server.listener = evconnlistener_new(tasks_loop(), NULL, NULL,
                                         LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd);
    evhttp_bind_listener(server.http, server.listener);
    evconnlistener_set_error_cb(server.listener, on_accept_error);
    evhttp_set_allowed_methods(server.http, UINT16_MAX);
    evhttp_set_max_headers_size(server.http, MAX_HEADER_BYTES);
    evhttp_set_max_body_size(server.http, API_MAX_BODY_BYTES);
    evhttp_set_timeout(server.http, IDLE_SECONDS);
    evhttp_set_bevcb(server.http, on_connection, NULL);
    evhttp_set_gencb(server.http, on_request, NULL);
    return 0;
}

void api_server_start(void)
{
    server.is_started = true;
    task_wake_all(&server.waiting);
}

void api_server_stop(void)
{
    server.is_stopped = true;
    if (server.listener)
        evconnlistener_disable(server.listener);
    api_events_written(true);
}

void api_server_close(void)
{
    if (!server.http)
        return;
    unlink(paths_get()->socket);
    evhttp_free(TAKE_PTR(server.http));
}
