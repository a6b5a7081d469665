#include "workers/relay/http2_session.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "workers/relay/fields.h"
#include "workers/relay/http2_up.h"

/* HPACK can make a byte into 4 KB, so input pauses after so much, for the output to catch up. */
#define FIELD_BYTES_PER_READ (256 << 10)

/* Enough for a 431 to blocks of several times the limit. More end the connection. */
#define MAX_CONTINUATIONS 64

/* A reset costs the relay no memory. nghttp2's default would end a busy gRPC channel. */
#define RESET_BURST 10000
#define RESETS_PER_SECOND 1000

static struct http2_stream *find_stream(nghttp2_session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session, id);
}

void http2_dismiss_client(struct http2_connection *connection, uint32_t code, const uint8_t *detail,
                          size_t size)
{
    nghttp2_session *session = connection->all.client.session;

    if (code == NGHTTP2_NO_ERROR ? connection->is_leaving : connection->has_passed_error)
        return;
    connection->is_leaving = true;
    connection->has_passed_error = connection->client.owes_error = code != NGHTTP2_NO_ERROR;

    /* The server's words may quote a request's head. */
    AUTO_FREE char *words = size ? memcpy(xcalloc(size, 1), detail, size) : NULL;

    if (words)
        gate_scrub(words, size);
    nghttp2_submit_goaway(session, NGHTTP2_FLAG_NONE,
                          nghttp2_session_get_last_proc_stream_id(session), code, (uint8_t *)words,
                          size > 1024 ? 1024 : size);
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2_input *input = context;

    (void)session;
    http2_head_empty(&input->head);
    /* A server can push until it has acknowledged our SETTINGS. This resets what it promises. */
    return frame->hd.type == NGHTTP2_PUSH_PROMISE ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE : 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, nghttp2_rcbuf *name,
                     nghttp2_rcbuf *value, uint8_t flags, void *context)
{
    struct http2_input *input = context;
    const size_t before = input->head.bytes;

    (void)session, (void)frame;
    http2_head_add(&input->head, name, value, flags);
    input->field_bytes += input->head.bytes - before;
    input->is_paused = input->field_bytes > FIELD_BYTES_PER_READ;
    return input->is_paused ? NGHTTP2_ERR_PAUSE : 0;
}

static void take_settings(struct http2_input *input, const nghttp2_frame *frame)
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

static void take_stream_frame(struct http2_input *input, const nghttp2_frame *frame)
{
    struct http2_stream *stream = find_stream(input->peer->session, frame->hd.stream_id);
    const bool is_last = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;

    if (frame->hd.type == NGHTTP2_HEADERS) {
        if (stream)
            http2_exchanges_take_head(stream, &input->head, is_last);
        else if (frame->headers.cat == NGHTTP2_HCAT_REQUEST)
            http2_up_start(&input->connection->all, frame->hd.stream_id, &input->head, is_last);
        http2_head_empty(&input->head);
    } else if (stream && frame->hd.type == NGHTTP2_WINDOW_UPDATE) {
        http2_stream_mirror_window(stream->other);
    } else if (stream && frame->hd.type == NGHTTP2_DATA) {
        if (is_last)
            http2_exchanges_take_end(stream);
        else if (frame->data.padlen > 0)
            http2_stream_mirror_window(stream);
    }
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2_input *input = context;

    (void)session;
    if (frame->hd.stream_id != 0)
        take_stream_frame(input, frame);
    else if (frame->hd.type == NGHTTP2_SETTINGS)
        take_settings(input, frame);
    else if (frame->hd.type == NGHTTP2_PING)
        http2_peer_take_ping(input->peer, &frame->ping);
    else if (frame->hd.type == NGHTTP2_GOAWAY && !input->peer->is_client)
        http2_dismiss_client(input->connection, frame->goaway.error_code, frame->goaway.opaque_data,
                             frame->goaway.opaque_data_len);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *context)
{
    struct http2_stream *stream = find_stream(session, id);

    (void)flags, (void)context;
    if (stream)
        http2_exchanges_take_data(stream, data, size);
    return 0;
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2_input *input = context;

    if (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) {
        struct http2_stream *stream = find_stream(session, frame->hd.stream_id);

        if (stream)
            http2_exchanges_on_sent(stream, frame);
    } else if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.error_code != NGHTTP2_NO_ERROR) {
        /* Unless it is the server's own, nghttp2 has given up on the peer. */
        if (!TAKE(input->owes_error, false) && !input->fault)
            input->fault = nghttp2_http2_strerror(frame->goaway.error_code);
    }
    return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
    struct http2_stream *stream = find_stream(session, id);

    (void)context;
    if (stream)
        http2_exchanges_on_closed(stream, code);
    return 0;
}

void http2_session_open(struct http2_input *input)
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

void http2_session_close(struct http2_input *input, bool is_reset)
{
    struct http2_peer *peer = input->peer;

    http2_head_clear(&input->head);
    nghttp2_session_del(TAKE_PTR(peer->session));
    if (peer->early)
        evbuffer_free(TAKE_PTR(peer->early));
    (is_reset ? stream_reset : stream_close)(TAKE_PTR(peer->stream));
}
