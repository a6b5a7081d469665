/* The two sessions of a connection: their input, their frames that have no stream, and their end.
 */
#include "workers/relay/http2.h"

#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "workers/relay/fields.h"
#include "workers/relay/http2_exchange.h"

#define READS_PER_TURN 32

/* A peer that has left so much unread is not read either. */
#define MAX_BACKLOG (1 << 20)

/* HPACK can make a byte into 4 KB, so input pauses after so much, for the output to catch up. */
#define FIELD_BYTES_PER_READ (256 << 10)

/* Enough for a 431 to blocks of several times the limit. More end the connection. */
#define MAX_CONTINUATIONS 64

/* A reset costs the relay no memory. nghttp2's default would end a busy gRPC channel. */
#define RESET_BURST 10000
#define RESETS_PER_SECOND 1000

struct input {
    struct http2_connection *connection;
    struct http2_peer *peer;
    struct http2_head head; /* the block that is arriving */
    size_t field_bytes;
    bool may_read, is_paused, has_ended;
    int failure;
    const char *fault; /* how it broke the protocol */
};

struct http2_connection {
    struct http2_exchanges all;
    struct input client, server;
    bool is_leaving, has_passed_error; /* the client has a GOAWAY, and one with an error */
};

static struct http2_stream *find_stream(nghttp2_session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session, id);
}

/* Later streams are ignored, and the client knows that it may send them again elsewhere. */
static void dismiss_client(struct http2_connection *connection, uint32_t code,
                           const uint8_t *detail, size_t size)
{
    nghttp2_session *session = connection->all.client.session;

    if (code == NGHTTP2_NO_ERROR ? connection->is_leaving : connection->has_passed_error)
        return;
    connection->is_leaving = true;
    connection->has_passed_error = code != NGHTTP2_NO_ERROR;
    nghttp2_submit_goaway(session, NGHTTP2_FLAG_NONE,
                          nghttp2_session_get_last_proc_stream_id(session), code, detail,
                          size > 1024 ? 1024 : size);
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct input *input = context;

    (void)session;
    http2_head_empty(&input->head);
    /* A server can push until it has acknowledged our SETTINGS. This resets what it promises. */
    return frame->hd.type == NGHTTP2_PUSH_PROMISE ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE : 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, nghttp2_rcbuf *name,
                     nghttp2_rcbuf *value, uint8_t flags, void *context)
{
    struct input *input = context;
    const size_t before = input->head.bytes;

    (void)session, (void)frame;
    http2_head_add(&input->head, name, value, flags);
    input->field_bytes += input->head.bytes - before;
    input->is_paused = input->field_bytes > FIELD_BYTES_PER_READ;
    return input->is_paused ? NGHTTP2_ERR_PAUSE : 0;
}

static void take_settings(struct input *input, const nghttp2_frame *frame)
{
    struct http2_peer *peer = input->peer;

    if (frame->hd.flags & NGHTTP2_FLAG_ACK) {
        peer->owes_settings_ack = false;
        http2_peer_mirror_settings(peer);
        http2_exchanges_mirror_windows(&input->connection->all, peer);
    } else {
        peer->has_greeted = true;
        http2_peer_mirror_settings(peer->other);
        /* Above the largest window that is mirrored, a change shows only in the streams. */
        http2_exchanges_mirror_windows(&input->connection->all, peer->other);
    }
}

static void take_stream_frame(struct input *input, const nghttp2_frame *frame)
{
    struct http2_stream *stream = find_stream(input->peer->session, frame->hd.stream_id);
    const bool is_last = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;

    if (frame->hd.type == NGHTTP2_HEADERS) {
        if (stream)
            http2_exchange_take_head(stream, &input->head, is_last);
        else if (frame->headers.cat == NGHTTP2_HCAT_REQUEST)
            http2_exchange_start(&input->connection->all, frame->hd.stream_id, &input->head,
                                 is_last);
        http2_head_empty(&input->head);
    } else if (stream && frame->hd.type == NGHTTP2_WINDOW_UPDATE) {
        http2_stream_mirror_window(stream->other);
    } else if (stream && frame->hd.type == NGHTTP2_DATA) {
        if (is_last)
            http2_exchange_take_end(stream);
        else if (frame->data.padlen > 0)
            http2_stream_mirror_window(stream);
    }
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct input *input = context;

    (void)session;
    if (frame->hd.stream_id != 0)
        take_stream_frame(input, frame);
    else if (frame->hd.type == NGHTTP2_SETTINGS)
        take_settings(input, frame);
    else if (frame->hd.type == NGHTTP2_PING)
        http2_peer_take_ping(input->peer, &frame->ping);
    else if (frame->hd.type == NGHTTP2_GOAWAY && !input->peer->is_client)
        dismiss_client(input->connection, frame->goaway.error_code, frame->goaway.opaque_data,
                       frame->goaway.opaque_data_len);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *context)
{
    struct http2_stream *stream = find_stream(session, id);

    (void)flags, (void)context;
    if (stream)
        http2_exchange_take_data(stream, data, size);
    return 0;
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct input *input = context;

    if (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) {
        struct http2_stream *stream = find_stream(session, frame->hd.stream_id);

        if (stream)
            http2_stream_on_sent(stream, frame);
    } else if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.error_code != NGHTTP2_NO_ERROR &&
               !(input->peer->is_client && input->connection->has_passed_error)) {
        /* nghttp2 has given up on the peer. */
        input->fault = input->fault ?: nghttp2_http2_strerror(frame->goaway.error_code);
    }
    return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
    struct http2_stream *stream = find_stream(session, id);

    (void)context;
    if (stream)
        http2_exchange_on_closed(stream, code);
    return 0;
}

static void open_session(struct input *input)
{
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *options;

    if (nghttp2_session_callbacks_new(&callbacks) < 0 || nghttp2_option_new(&options) < 0)
        abort();
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback2(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, http2_stream_send_data);

    nghttp2_option_set_no_http_messaging(options, 1); /* see http2_head.c */
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_auto_ping_ack(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    nghttp2_option_set_max_send_header_block_length(options, (size_t)2 * HEAD_MAX_BYTES);
    nghttp2_option_set_max_continuations(options, MAX_CONTINUATIONS);
    nghttp2_option_set_stream_reset_rate_limit(options, RESET_BURST, RESETS_PER_SECOND);

    if ((input->peer->is_client ? nghttp2_session_server_new2 : nghttp2_session_client_new2)(
            &input->peer->session, callbacks, input, options) < 0)
        abort();
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
}

static void close_session(struct input *input, bool is_reset)
{
    struct http2_peer *peer = input->peer;

    http2_head_clear(&input->head);
    nghttp2_session_del(TAKE_PTR(peer->session));
    if (peer->early)
        evbuffer_free(TAKE_PTR(peer->early));
    (is_reset ? stream_reset : stream_close)(TAKE_PTR(peer->stream));
}

static bool wants_input(struct input *input)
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
static bool receive(struct input *input)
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

static bool is_spent(const struct input *input)
{
    nghttp2_session *session = input->peer->session;

    return input->fault || input->peer->is_broken ||
           (!nghttp2_session_want_read(session) && !nghttp2_session_want_write(session));
}

static void lose_server(struct http2_connection *connection)
{
    struct http2_exchanges *all = &connection->all;

    if (connection->server.fault) {
        all->failure = xcalloc(1, sizeof(*all->failure));
        refusal_set(all->failure, 502, "bad-reply", "%s broke the rules of HTTP/2: %s.",
                    all->site.name, connection->server.fault);
    }
    close_session(&connection->server, false);
    http2_exchanges_lose_server(all);
    http2_peer_mirror_settings(&all->client);
    dismiss_client(connection, NGHTTP2_NO_ERROR, NULL, 0);
    http2_peer_send(&all->client);

    /* Best is to end the connection as the server did, since clients know when to retry that. */
    if (http2_exchanges_have_output(all, &all->client))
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
    const struct input *client = &connection->client;

    if (client->failure || client->fault || all->client.is_broken)
        return true;
    if (all->server.session)
        return client->has_ended
                   ? all->count == 0
                   : is_spent(client) && !http2_exchanges_have_output(all, &all->server);
    if (!connection->is_leaving && !client->has_ended)
        return is_spent(client);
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
    http2_exchanges_clear(all);
    close_session(&connection->client, resets_client);
    close_session(&connection->server, connection->client.failure != 0);
    free(all->failure);
    free(connection);
}

static void on_ready(void *context)
{
    struct input *input = context;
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
        dismiss_client(connection, NGHTTP2_NO_ERROR, NULL, 0);
    if (all->server.session && (connection->server.has_ended || is_spent(&connection->server)))
        lose_server(connection);
    if (connection->client.has_ended && !connection->client.failure)
        pass_half_close(all);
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

static void start_input(struct http2_connection *connection, struct input *input,
                        struct http2_peer *peer, struct stream *stream)
{
    input->connection = connection;
    input->peer = peer;
    peer->stream = stream;
    peer->settings = (struct http2_settings){NGHTTP2_INITIAL_WINDOW_SIZE, HTTP2_MAX_STREAMS, 0};
    if (!stream)
        return;
    open_session(input);
    stream_watch(stream, on_ready, input);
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
