/* A connection's turns of reading and writing, and its end. */
#include "workers/relay/http2.h"

#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "workers/relay/http2_session.h"
#include "workers/relay/redial.h"

#define READS_PER_TURN 32

/* A peer that has left so much unread is not read either. */
#define MAX_BACKLOG (1 << 20)

static bool wants_input(struct http2_input *input)
{
    struct http2_peer *peer = input->peer;

    if (!peer->session || !input->may_read || input->has_ended || input->fault || peer->is_broken ||
        !nghttp2_session_want_read(peer->session))
        return false;
    /* Our SETTINGS, which wait for the client's, must go before our answer to the server's. */
    if (!peer->is_client && !peer->is_greeted)
        return false;
    if (peer->backlog > MAX_BACKLOG && (!peer->is_greeted || http2_peer_is_full(peer)))
        return false;
    return !http2_peer_is_full(peer->other);
}

/* Whether there may be more. */
static bool receive(struct http2_input *input)
{
    struct http2_peer *peer = input->peer;
    const char *data = "";

    if (!wants_input(input))
        return false;

    /* After a pause, nghttp2 may have the end of a block to announce with no further input. */
    const bool resumes = TAKE(input->is_paused, false);
    const ssize_t size = resumes ? 0 : stream_peek(peer->stream, &data);
    if (size <= 0 && !resumes) {
        input->may_read = false;
        input->has_ended = size != -EAGAIN;
        input->failure = input->has_ended ? (int)size : 0;
        return false;
    }
    input->field_bytes = 0;

    const ssize_t used = nghttp2_session_mem_recv(peer->session, (const uint8_t *)data, size);
    http2_peer_settle(peer->other);
    if (used < 0)
        input->fault = nghttp2_strerror((int)used);
    else if (used > 0)
        stream_consume(peer->stream, used);
    http2_peer_send(peer);
    return true;
}

static void send_frames(struct http2_exchanges *all)
{
    http2_peer_send(&all->server);
    http2_peer_send(&all->client);
    http2_peer_mirror_window(&all->server);
    http2_peer_mirror_window(&all->client);
    /* What goes to one gives the other credit, or closes a stream of it. */
    http2_peer_send(&all->server);
    http2_peer_send(&all->client);
}

static bool is_spent(const struct http2_input *input)
{
    nghttp2_session *session = input->peer->session;

    return input->fault || input->peer->is_broken ||
           (!nghttp2_session_want_read(session) && !nghttp2_session_want_write(session));
}

static void lose_server(struct http2_connection *connection)
{
    struct http2_exchanges *all = &connection->all;

    if (connection->server.fault && !all->failure) {
        all->failure = xcalloc(1, sizeof(*all->failure));
        refusal_set(all->failure, 502, "bad-reply", "%s broke the rules of HTTP/2: %s.",
                    all->site.name, connection->server.fault);
    }
    http2_session_close(&connection->server, false);
    http2_exchanges_lose_server(all);
    http2_peer_mirror_settings(&all->client);
    http2_dismiss_client(connection, NGHTTP2_NO_ERROR, NULL, 0);
    http2_peer_send(&all->client);

    /* Best is to end the connection as the server did, since clients know when to retry that. */
    if (http2_exchanges_have_output(all, &all->client) || http2_exchanges_are_waiting(all))
        http2_exchanges_reset_unanswered(all);
}

static void pass_half_close(struct http2_exchanges *all)
{
    if (all->server.is_shut)
        return;
    http2_exchanges_end_requests(all);
    send_frames(all);
    if (all->server.session && !http2_exchanges_have_output(all, &all->server)) {
        stream_shutdown(all->server.stream);
        all->server.is_shut = true;
    }
}

static bool is_over(const struct http2_connection *connection)
{
    const struct http2_exchanges *all = &connection->all;
    const struct http2_input *client = &connection->client;

    if (client->failure || client->fault || all->client.is_broken)
        return true;
    if (all->server.session)
        return client->has_ended
                   ? all->count == 0
                   : is_spent(client) && !http2_exchanges_have_output(all, &all->server);
    if (is_spent(client))
        return true;
    if ((!connection->is_leaving && !client->has_ended) || http2_exchanges_are_waiting(all))
        return false;
    /* A client that has half-closed can give no more credit. */
    return !http2_exchanges_have_output(all, &all->client) ||
           (client->has_ended && !stream_is_full(all->client.stream));
}

static void report_client(const struct http2_connection *connection)
{
    char why[160];

    snprintf(why, sizeof(why), "the client broke the rules or the limits of HTTP/2: %s",
             connection->client.fault);
    gate_refuse_site(&connection->all.site, REASON_MALFORMED, 400, why, NULL);
}

static void end_connection(struct http2_connection *connection)
{
    struct http2_exchanges *all = &connection->all;
    const bool resets_client = connection->server.failure && all->count > 0;

    if (connection->client.fault) {
        report_client(connection);
        http2_peer_mirror_settings(&all->client);
        nghttp2_session_terminate_session(all->client.session, NGHTTP2_PROTOCOL_ERROR);
        http2_peer_send(&all->client);
    }
    redial_cancel(connection->redial);
    http2_exchanges_clear(all);
    http2_session_close(&connection->client, resets_client);
    http2_session_close(&connection->server, connection->client.failure != 0);
    free(all->failure);
    free(connection);
}

static void on_redialled(void *context, struct stream *server, const struct refusal *refusal);

static void on_ready(void *context)
{
    struct http2_input *input = context;
    struct http2_connection *connection = input->connection;
    struct http2_exchanges *all = &connection->all;
    bool has_more = true;

    input->may_read = true;
    for (int i = 0; has_more && i < READS_PER_TURN; i++) {
        has_more = receive(&connection->client);
        has_more |= receive(&connection->server);
        send_frames(all);
    }
    /* A new connection may find the server well again. */
    if (all->failure && all->has_refused && all->count == 0)
        http2_dismiss_client(connection, NGHTTP2_NO_ERROR, NULL, 0);
    if (all->server.session && (connection->server.has_ended || is_spent(&connection->server)))
        lose_server(connection);
    if (connection->client.has_ended && !connection->client.failure)
        pass_half_close(all);
    if (all->wants_server && !all->server.session && !connection->redial)
        connection->redial = redial_start(&all->site, true, on_redialled, connection);
    send_frames(all);

    connection->client.failure = connection->client.failure ?: stream_failure(all->client.stream);
    if (is_over(connection)) {
        end_connection(connection);
        return;
    }
    if (all->server.stream)
        stream_flush(all->server.stream);
    stream_flush(all->client.stream);
    if (has_more)
        stream_wake(all->client.stream);
}

static void start_input(struct http2_connection *connection, struct http2_input *input,
                        struct http2_peer *peer, struct stream *stream)
{
    input->connection = connection;
    input->peer = peer;
    peer->stream = stream;
    peer->settings = (struct http2_settings){NGHTTP2_INITIAL_WINDOW_SIZE, HTTP2_MAX_STREAMS, 0};
    if (!stream)
        return;
    http2_session_open(input);
    stream_watch(stream, on_ready, input);
}

static void on_redialled(void *context, struct stream *server, const struct refusal *refusal)
{
    struct http2_connection *connection = context;
    struct http2_exchanges *all = &connection->all;

    connection->redial = NULL;
    if (server) {
        free(TAKE_PTR(all->failure));
        all->server = (struct http2_peer){.other = &all->client, .queued = all->server.queued};
        connection->server = (struct http2_input){0};
        stream_pair(all->client.stream, server);
        start_input(connection, &connection->server, &all->server, server);
        http2_peer_mirror_settings(&all->server);
    }
    http2_exchanges_gain_server(all, refusal);
    stream_wake(all->client.stream);
}

void http2_serve(struct stream *client, struct stream *server, const struct site *site,
                 const struct refusal *failure)
{
    struct http2_connection *connection = xcalloc(1, sizeof(*connection));
    struct http2_exchanges *all = &connection->all;

    all->site = *site;
    all->client.is_client = true;
    all->client.other = &all->server;
    all->server.other = &all->client;
    start_input(connection, &connection->client, &all->client, client);
    start_input(connection, &connection->server, &all->server, server);
    if (!server) {
        all->failure = memcpy(xcalloc(1, sizeof(*failure)), failure, sizeof(*failure));
        http2_peer_mirror_settings(&all->client);
    }
}
