#include "workers/relay/tunnel.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "workers/relay/dial.h"

#define READS_PER_TURN 8

struct end {
    struct stream *stream;
    bool has_ended; /* its FIN has been passed on */
};

struct tunnel {
    struct end client, server;
    struct dial *dial;
};

/* False once `from` has been reset, and all that it sent before has been passed on. */
static bool pump(struct end *from, struct end *to)
{
    ssize_t size = 1;

    for (int reads = 0; size > 0 && !from->has_ended && !stream_is_full(to->stream); reads++) {
        const char *data;

        if (reads == READS_PER_TURN) {
            stream_wake(from->stream);
            break;
        }
        size = stream_peek(from->stream, &data);
        if (size > 0) {
            stream_write(to->stream, data, size);
            stream_consume(from->stream, size);
            stream_flush(to->stream);
        } else if (!size) {
            from->has_ended = true;
            stream_shutdown(to->stream);
        }
    }
    return size >= 0 || size == -EAGAIN;
}

static void finish(struct tunnel *tunnel, void (*give_up)(struct stream *stream))
{
    dial_cancel(tunnel->dial);
    give_up(tunnel->client.stream);
    give_up(tunnel->server.stream);
    free(tunnel);
}

static bool is_gone(const struct end *end)
{
    return end->has_ended && stream_failure(end->stream);
}

static void on_ready(void *context)
{
    struct tunnel *tunnel = context;
    struct end *client = &tunnel->client, *server = &tunnel->server;

    if (!server->stream) {
        if (stream_failure(client->stream))
            finish(tunnel, stream_reset);
    } else if (!pump(client, server) || !pump(server, client) || is_gone(client)) {
        finish(tunnel, stream_reset);
    } else if (is_gone(server)) {
        /* A server that closed in order has its last bytes delivered. */
        finish(tunnel, stream_failure(server->stream) == -EPIPE ? stream_close : stream_reset);
    } else if (client->has_ended && server->has_ended) {
        finish(tunnel, stream_close);
    }
}

static void on_dialled(void *context, struct stream *server, const struct refusal *refusal)
{
    struct tunnel *tunnel = context;

    (void)refusal;
    tunnel->dial = NULL;
    tunnel->server.stream = server;
    if (server)
        stream_watch(server, on_ready, tunnel);
    else
        finish(tunnel, stream_reset);
}

void tunnel_start(struct stream *client, const struct site *site)
{
    struct tunnel *tunnel = xcalloc(1, sizeof(*tunnel));

    tunnel->client.stream = client;
    tunnel->dial = dial_start(site, on_dialled, tunnel);
    stream_watch(client, on_ready, tunnel);
}
