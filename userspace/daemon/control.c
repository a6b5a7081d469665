#include "daemon/control.h"

#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <string.h>
#include <sys/socket.h>
#include <utlist.h>

#include "api/protocol.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/paths.h"
#include "daemon/peer.h"

static const struct timeval idle_limit = {.tv_sec = 60};

/* After a failed accept, which usually means that descriptors have run out. */
static const struct timeval accept_pause = {.tv_usec = 100000};

struct control {
    const struct services *services;
    struct evconnlistener *listener;
    struct event *resume;
    struct connection *connections;
};

struct connection {
    struct control *control;
    struct bufferevent *stream;
    json_t *peer;
    struct protocol_reader reader;
    struct connection *prev, *next;
};

static void connection_free(struct connection *connection)
{
    DL_DELETE(connection->control->connections, connection);
    bufferevent_free(connection->stream);
    protocol_reader_clear(&connection->reader);
    json_decref(connection->peer);
    free(connection);
}

static void on_replied(struct bufferevent *stream, void *connection)
{
    (void)stream;
    connection_free(connection);
}

static void on_trouble(struct bufferevent *stream, short what, void *connection)
{
    (void)stream, (void)what;
    connection_free(connection);
}

static void on_readable(struct bufferevent *stream, void *context)
{
    struct connection *connection = context;
    AUTO_JSON json_t *request = NULL;
    struct error error;
    const int result =
        protocol_read(&connection->reader, bufferevent_get_input(stream), &request, &error);

    if (result == -EAGAIN)
        return;

    AUTO_JSON json_t *reply =
        result < 0 ? requests_refusal(result, &error)
                   : requests_answer(connection->control->services, request, connection->peer);

    bufferevent_disable(stream, EV_READ);
    bufferevent_setcb(stream, NULL, on_replied, on_trouble, connection);
    protocol_write(reply, bufferevent_get_output(stream));
}

/* A stranger is answered at once and never read, so it can hold nothing of the daemon's. */
static void refuse(int fd, int code, const struct error *error)
{
    AUTO_JSON json_t *refusal = requests_refusal(code, error);

    if (json_dumpfd(refusal, fd, JSON_COMPACT) == 0)
        file_write_all(fd, "\n", 1);
    close(fd);
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *address,
                      int size, void *context)
{
    struct control *control = context;
    json_t *peer = NULL;
    struct error error;
    const int admitted = peer_admit(control->services->sandboxes, fd, &peer, &error);

    (void)address, (void)size;
    if (admitted < 0) {
        refuse(fd, admitted, &error);
        return;
    }

    struct connection *connection = xcalloc(1, sizeof(*connection));
    connection->control = control;
    connection->peer = peer;
    connection->stream =
        bufferevent_socket_new(evconnlistener_get_base(listener), fd, BEV_OPT_CLOSE_ON_FREE);
    DL_APPEND(control->connections, connection);
    bufferevent_setcb(connection->stream, on_readable, NULL, on_trouble, connection);
    bufferevent_set_timeouts(connection->stream, &idle_limit, &idle_limit);
    bufferevent_enable(connection->stream, EV_READ);
}

static void on_accept_error(struct evconnlistener *listener, void *context)
{
    const struct control *control = context;

    log_message("cannot accept a command: %s", strerror(errno));
    evconnlistener_disable(listener);
    evtimer_add(control->resume, &accept_pause);
}

static void on_resume(evutil_socket_t fd, short what, void *listener)
{
    (void)fd, (void)what;
    evconnlistener_enable(listener);
}

/* The daemon's umask keeps everyone but root from connecting. */
static int listen_at(const char *path)
{
    struct sockaddr_un address;
    AUTO_CLOSE const int directory = protocol_address(path, &address);
    if (directory < 0)
        return directory;

    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    unlink(path);
    if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return -errno;
    return TAKE_FD(fd);
}

int control_open(struct event_base *loop, const struct services *services, struct control **out,
                 struct error *error)
{
    const int fd = listen_at(paths_get()->socket);
    if (fd < 0)
        return error_errno(error, fd, "cannot listen on %s", paths_get()->socket);

    struct control *control = xcalloc(1, sizeof(*control));
    control->services = services;
    control->listener = evconnlistener_new(loop, on_accept, control,
                                           LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd);
    control->resume = evtimer_new(loop, on_resume, control->listener);
    evconnlistener_set_error_cb(control->listener, on_accept_error);
    *out = control;
    return 0;
}

void control_close(struct control *control)
{
    if (!control)
        return;
    unlink(paths_get()->socket);
    evconnlistener_free(control->listener);
    event_free(control->resume);
    for (struct connection *each = control->connections, *next; each; each = next) {
        struct evbuffer *unsent = bufferevent_get_output(each->stream);

        /* A command whose work is done still gets its answer. */
        next = each->next;
        evbuffer_unfreeze(unsent, 1);
        evbuffer_write(unsent, bufferevent_getfd(each->stream));
        connection_free(each);
    }
    free(control);
}
