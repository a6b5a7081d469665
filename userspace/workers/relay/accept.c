#include "workers/relay/accept.h"

#include <netinet/in.h>

#include "api/relay_messages.h"
#include "base/cleanup.h"
#include "base/inet.h"
#include "workers/relay/connection.h"
#include "workers/relay/http1.h"
#include "workers/relay/kernel.h"

#define ACCEPTS_AT_A_TIME 32
#define ACCEPTS_AT_THE_END 4096

/* Past this, a client waits in the listener's queue. Most have a second socket, to their server. */
#define MAX_STREAMS 16384

static const struct timeval pause_when_full = {.tv_usec = 100000};

static struct listener {
    struct event *readable, *resume;
} listeners[RELAY_LISTENERS];

static void serve(int fd, const struct destination *peer)
{
    struct origin origin;
    struct stream *client = stream_open(fd);

    if (!relay_kernel_origin(peer, &origin))
        stream_reset(client);
    else if (origin.is_proxy)
        http1_serve_proxy(client, &origin.process);
    else
        connection_start(client, &(struct site){.to = origin.to, .process = origin.process});
}

static int accept_one(int listener)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } from = {0};

    if (stream_count() >= MAX_STREAMS)
        return -EMFILE;

    const int fd =
        accept4(listener, &from.any, &(socklen_t){sizeof(from)}, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return -errno;

    const bool is_v4 = from.any.sa_family == AF_INET;

    serve(fd,
          &(struct destination){.address = is_v4 ? inet_from_bytes(AF_INET, &from.v4.sin_addr)
                                                 : inet_from_bytes(AF_INET6, &from.v6.sin6_addr),
                                .port = ntohs(is_v4 ? from.v4.sin_port : from.v6.sin6_port)});
    return 0;
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    const struct listener *listener = context;
    int result = 0;

    (void)what;
    for (int i = 0; i < ACCEPTS_AT_A_TIME && result == 0; i++)
        result = accept_one(fd);
    if (result == 0 || result == -EAGAIN || result == -ECONNABORTED)
        return;
    event_del(listener->readable);
    evtimer_add(listener->resume, &pause_when_full);
}

static void on_resume(evutil_socket_t fd, short what, void *listener)
{
    (void)fd, (void)what;
    event_add(((struct listener *)listener)->readable, NULL);
}

int accept_start(struct error *error)
{
    for (int i = 0; i < RELAY_LISTENERS; i++) {
        struct listener *listener = &listeners[i];
        int is_listening = 0;

        /* A namespace may have no IPv6. */
        getsockopt(RELAY_LISTENER_FD + i, SOL_SOCKET, SO_ACCEPTCONN, &is_listening,
                   &(socklen_t){sizeof(is_listening)});
        if (!is_listening)
            continue;
        listener->readable = event_new(gate_loop(), RELAY_LISTENER_FD + i, EV_READ | EV_PERSIST,
                                       on_readable, listener);
        listener->resume = evtimer_new(gate_loop(), on_resume, listener);
        if (!listener->readable || !listener->resume || event_add(listener->readable, NULL) < 0)
            return error_set(error, -ENOMEM, "cannot watch its listeners");
    }
    return 0;
}

void accept_stop(void)
{
    for (int i = 0; i < RELAY_LISTENERS; i++) {
        if (!listeners[i].readable)
            continue;
        for (int taken = 0; taken < ACCEPTS_AT_THE_END && accept_one(RELAY_LISTENER_FD + i) == 0;)
            taken++;
        event_free(TAKE_PTR(listeners[i].readable));
        event_free(TAKE_PTR(listeners[i].resume));
    }
}
