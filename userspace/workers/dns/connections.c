#include "workers/dns/connections.h"

#include <netinet/tcp.h>
#include <utlist.h>

#include "base/alloc.h"
#include "workers/dns/descriptors.h"
#include "workers/dns/stream.h"

#define CONNECTIONS_MAX 256
#define IDLE_MAX 32
#define IDLE_SECONDS 10

/* Each query may bring a reply of 64 KB. Past the common quota, a connection still gets a pair. */
#define COMMON_QUERIES_MAX 256
#define OWN_QUERIES_MIN 2

struct dns_connection {
    struct dns_connection *prev, *next;
    struct dns_connections *owner;
    struct bufferevent *stream; /* NULL once hung up, while lookups still point here */
    struct dns_job serving;
    size_t pending; /* queries with no reply yet */
    size_t queries; /* those, and the ones whose replies have not all left */
    bool has_ended; /* the client sends no more, and may still be reading */
};

bool dns_connections_are_full(const struct dns_connections *connections)
{
    return connections->count >= CONNECTIONS_MAX ||
           connections->count - connections->working >= IDLE_MAX;
}

static void count_queries(struct dns_connection *connection, size_t queries)
{
    struct dns_connections *owner = connection->owner;

    owner->working += (queries > 0) - (connection->queries > 0);
    owner->queries += queries - connection->queries;
    connection->queries = queries;
}

static void close_stream(struct dns_connection *connection)
{
    dns_share_cancel(&connection->owner->resolver->share, &connection->serving);
    if (connection->stream)
        bufferevent_free(TAKE_PTR(connection->stream));
}

static void free_connection(struct dns_connections *owner, struct dns_connection *connection)
{
    close_stream(connection);
    count_queries(connection, 0);
    DL_DELETE(owner->list, connection);
    owner->count--;
    free(connection);
}

static void hang_up(struct dns_connection *connection)
{
    struct dns_connections *owner = connection->owner;

    if (connection->pending)
        close_stream(connection);
    else
        free_connection(owner, connection);
    owner->on_change(owner->context);
}

static void send_reply(const struct dns_client *client, const struct dns_query *query,
                       const struct dns_reply *reply, uint32_t ttl)
{
    struct dns_connection *connection = client->transport;
    uint8_t message[DNS_MESSAGE_MAX];

    connection->pending--;
    if (!connection->stream)
        hang_up(connection);
    else if (query)
        dns_stream_write(bufferevent_get_output(connection->stream), message,
                         dns_reply_render(query, reply, ttl, message, sizeof(message)));
    else /* No write will finish and call serve(). */
        bufferevent_trigger(connection->stream, EV_WRITE, BEV_TRIG_DEFER_CALLBACKS);
}

/* Returns -EAGAIN when none is left, -EMSGSIZE, or else 0: the rest must wait. */
static int submit_queries(struct dns_connection *connection)
{
    struct dns_connections *owner = connection->owner;
    const struct dns_client client = {.reply = send_reply, .transport = connection};
    uint8_t message[DNS_QUERY_MAX];

    while ((connection->queries < OWN_QUERIES_MIN || owner->queries < COMMON_QUERIES_MAX) &&
           dns_share_claim(&owner->resolver->share, &connection->serving)) {
        const int size =
            dns_stream_read(bufferevent_get_input(connection->stream), message, sizeof(message));

        if (size < 0)
            return size;
        connection->pending++;
        count_queries(connection, connection->queries + 1);
        dns_resolver_submit(owner->resolver, &client, message, (size_t)size);
    }
    return 0;
}

/* Runs when queries arrive and when replies have left. */
static void serve(void *context)
{
    struct dns_connection *connection = context;
    struct bufferevent *stream = connection->stream;

    if (!evbuffer_get_length(bufferevent_get_output(stream)))
        count_queries(connection, connection->pending);

    const int result = submit_queries(connection);

    if (result == -EMSGSIZE)
        connection->has_ended = true;
    if (result < 0 && connection->has_ended && !connection->queries) {
        hang_up(connection);
        return;
    }
    if (result == -EAGAIN && !connection->has_ended)
        bufferevent_enable(stream, EV_READ);
    else
        bufferevent_disable(stream, EV_READ);
    connection->owner->on_change(connection->owner->context);
}

static void on_ready(struct bufferevent *stream, void *connection)
{
    (void)stream;
    serve(connection);
}

static void on_event(struct bufferevent *stream, short what, void *context)
{
    struct dns_connection *connection = context;

    (void)stream;
    if (what == (BEV_EVENT_READING | BEV_EVENT_EOF))
        connection->has_ended = true;
    else if (what != (BEV_EVENT_READING | BEV_EVENT_TIMEOUT) || !connection->pending) {
        hang_up(connection);
        return;
    }
    serve(connection);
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
    connection->serving = (struct dns_job){.run = serve, .context = connection};
    DL_APPEND(connections->list, connection);
    connections->count++;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    bufferevent_setcb(stream, on_ready, on_ready, on_event, connection);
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
