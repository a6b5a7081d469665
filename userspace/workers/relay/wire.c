/*
 * The sockets are in an edge-triggered epoll set of their own, which libevent watches. libevent
 * reports a reset as mere readiness, and without knowing of one every read would have to be
 * repeated until EAGAIN.
 */
#include "workers/relay/wire.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "workers/relay/gate.h"

#define DIRECT_SEND_BYTES ((size_t)16 * 1024)

static struct event *poller;

void wire_fail(struct wire *wire, int failure)
{
    buffer_clear(&wire->out);
    if (wire->failure)
        return;
    wire->failure = failure;
    wire->is_readable = wire->must_drain = true;
    event_active(wire->event, EV_READ, 0);
}

static void note_events(struct wire *wire, uint32_t events)
{
    int code = 0;
    socklen_t size = sizeof(code);

    if (events & (EPOLLERR | EPOLLHUP | EPOLLRDHUP | EPOLLPRI))
        wire->is_readable = wire->must_drain = true;
    if (events & EPOLLRDHUP)
        wire->has_hung_up = true;
    if (events & EPOLLIN)
        wire->is_readable = true;
    if (events & EPOLLOUT)
        wire->is_connected = wire->is_writable = true;
    if ((events & EPOLLERR) && getsockopt(wire->fd, SOL_SOCKET, SO_ERROR, &code, &size) == 0 &&
        code)
        wire_fail(wire, -code);
    event_active(wire->event, EV_READ, 0);
}

/* Calls no one, so no wire in the batch is closed before its turn. */
static void on_poller(evutil_socket_t fd, short what, void *context)
{
    struct epoll_event events[128];
    const int count = epoll_wait(fd, events, ARRAY_SIZE(events), 0);

    (void)what, (void)context;
    for (int i = 0; i < count; i++)
        note_events(events[i].data.ptr, events[i].events);
}

static int watch(struct wire *wire)
{
    struct epoll_event wanted = {
        .events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLPRI | EPOLLET,
        .data.ptr = wire,
    };

    if (!poller) {
        const int fd = epoll_create1(EPOLL_CLOEXEC);

        if (fd < 0)
            return -errno;
        poller = event_new(gate_loop(), fd, EV_READ | EV_PERSIST, on_poller, NULL);
        event_add(poller, NULL);
    }
    return epoll_ctl(event_get_fd(poller), EPOLL_CTL_ADD, wire->fd, &wanted) < 0 ? -errno : 0;
}

void wire_open(struct wire *wire, int fd, event_callback_fn on_news, void *context)
{
    const int on = 1;

    *wire = (struct wire){.fd = fd, .is_writable = true};
    wire->event = event_new(gate_loop(), -1, 0, on_news, context);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));

    const int result = watch(wire);
    if (result < 0)
        wire_fail(wire, result);
}

void wire_close(struct wire *wire, bool with_reset)
{
    const struct linger at_once = {.l_onoff = 1};

    if (with_reset)
        setsockopt(wire->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
    /* close() alone leaves it in the set while anyone, even a reader of /proc, holds the file. */
    if (poller)
        epoll_ctl(event_get_fd(poller), EPOLL_CTL_DEL, wire->fd, NULL);
    close(wire->fd);
    event_free(wire->event);
    buffer_clear(&wire->in);
    buffer_clear(&wire->out);
}

/* EPIPE is how Linux reports a reset that came after the peer's FIN. */
static int end_of_input(const struct wire *wire)
{
    return wire->failure == -EPIPE ? 0 : wire->failure;
}

ssize_t wire_receive(struct wire *wire)
{
    if (wire->has_ended)
        return end_of_input(wire);
    if (!wire->is_readable)
        return -EAGAIN;

    const ssize_t size =
        recv(wire->fd, buffer_reserve(&wire->in, WIRE_READ_BYTES), WIRE_READ_BYTES, 0);
    const int code = size < 0 ? errno : 0;

    buffer_commit(&wire->in, size > 0 ? (size_t)size : 0);
    if (size > 0) {
        wire->is_readable = wire->must_drain || (size_t)size == WIRE_READ_BYTES;
        return size;
    }
    if (code == EAGAIN && !wire->failure) {
        wire->is_readable = false;
        return -EAGAIN;
    }
    if (code)
        wire_fail(wire, -code);
    wire->has_ended = true;
    return end_of_input(wire);
}

/* Returns how much the socket took. */
static size_t send_some(struct wire *wire, const char *data, size_t size)
{
    const ssize_t sent = send(wire->fd, data, size, MSG_NOSIGNAL);

    if (sent < 0 && errno != EAGAIN)
        wire_fail(wire, -errno);
    wire->is_writable = sent == (ssize_t)size;
    return sent > 0 ? (size_t)sent : 0;
}

void wire_write(struct wire *wire, const char *data, size_t size)
{
    size_t sent = 0;

    if (size >= DIRECT_SEND_BYTES && !buffer_size(&wire->out) && wire->is_writable &&
        !wire->failure)
        sent = send_some(wire, data, size);
    if (!wire->failure)
        buffer_append(&wire->out, data + sent, size - sent);
}

void wire_flush(struct wire *wire)
{
    if (wire->failure)
        buffer_clear(&wire->out);
    if (buffer_size(&wire->out) && wire->is_writable)
        buffer_consume(&wire->out,
                       send_some(wire, buffer_data(&wire->out), buffer_size(&wire->out)));
}
