#include "workers/dns/connections.h"

#include <netinet/tcp.h>
#include <utlist.h>

#include "base/alloc.h"
#include "workers/dns/descriptors.h"
#include "workers/dns/stream.h"

#define CONNECTIONS_MAX 32
#define PIPELINE_MAX 8
#define UNSENT_MAX 16384
#define IDLE_SECONDS 10

struct dns_connection {
    struct dns_connection *prev, *next;
    struct dns_connections *owner;
    struct bufferevent *stream;
    size_t pending;
    bool has_ended; /* the client sends no more, and may still be reading */
};

bool dns_connections_are_full(const struct dns_connections *connections)
{
    return connections->count >= CONNECTIONS_MAX;
}

static void free_connection(struct dns_connections *owner, struct dns_connection *connection)
{
    dns_resolver_abandon(owner->resolver, connection);
    bufferevent_free(connection->stream);
    DL_DELETE(owner->list, connection);
    owner->count--;
    free(connection);
}

static void hang_up(struct dns_connection *connection)
{
    struct dns_connections *owner = connection->owner;

    free_connection(owner, connection);
    owner->on_change(owner->context);
}

static void send_reply(const struct dns_client *client, const struct dns_query *query,
                       const struct dns_reply *reply, uint32_t ttl)
{
    struct dns_connection *connection = client->transport;
    uint8_t message[DNS_MESSAGE_MAX];

    connection->pending--;
    if (query)
        dns_stream_write(bufferevent_get_output(connection->stream), message,
                         dns_reply_render(query, reply, ttl, message, sizeof(message)));
    else /* No write will finish and call serve(). */
        bufferevent_trigger(connection->stream, EV_WRITE, BEV_TRIG_DEFER_CALLBACKS);
}

/* Runs when queries arrive and when replies have left. */
static void serve(struct bufferevent *stream, void *context)
{
    struct dns_connection *connection = context;
    const struct dns_client client = {.reply = send_reply, .transport = connection};
    const struct evbuffer *unsent = bufferevent_get_output(stream);
    uint8_t message[DNS_QUERY_MAX];
    int size = 0;

    while (connection->pending < PIPELINE_MAX && evbuffer_get_length(unsent) < UNSENT_MAX) {
        size = dns_stream_read(bufferevent_get_input(stream), message, sizeof(message));
        if (size < 0)
            break;
        connection->pending++;
        dns_resolver_submit(connection->owner->resolver, &client, message, (size_t)size);
    }
    if (size == -EMSGSIZE)
        connection->has_ended = true;

    if (connection->has_ended && !connection->pending && !evbuffer_get_length(unsent))
        hang_up(connection);
    else if (size == -EAGAIN && !connection->has_ended)
        bufferevent_enable(stream, EV_READ);
    else
        bufferevent_disable(stream, EV_READ);
}

static void on_event(struct bufferevent *stream, short what, void *context)
{
    struct dns_connection *connection = context;

    if (what != (BEV_EVENT_READING | BEV_EVENT_EOF)) {
        hang_up(connection);
        return;
    }
    connection->has_ended = true;
    serve(stream, connection);
}

int dns_connections_accept(struct dns_connections *connections, int listener)
{
    static const struct timeval idle = {.tv_sec = IDLE_SECONDS};
    const int on = 1;
    const int fd =
        dns_descriptor_claim(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));

    if (fd < 0)
        return fd;

    struct bufferevent *stream =
        bufferevent_socket_new(connections->resolver->hub->loop, fd, BEV_OPT_CLOSE_ON_FREE);

    if (!stream) {
        close(fd);
        return -ENOMEM;
    }

    struct dns_connection *connection = xcalloc(1, sizeof(*connection));

    connection->owner = connections;
    connection->stream = stream;
    DL_APPEND(connections->list, connection);
    connections->count++;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    bufferevent_setcb(stream, serve, serve, on_event, connection);
    bufferevent_set_timeouts(stream, &idle, &idle);
    bufferevent_enable(stream, EV_READ);
    connections->on_change(connections->context);
    return 0;
}

void dns_connections_clear(struct dns_connections *connections)
{
    while (connections->list)
        free_connection(connections, connections->list);
}
