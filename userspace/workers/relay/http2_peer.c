#include "workers/relay/http2_peer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "workers/relay/fields.h"

/* Fills a gigabit link over 130 ms. It is also the most that can wait here for one peer. */
#define MAX_WINDOW (16 << 20)
#define HOLD_WINDOW (256 << 10) /* for a body that the gate takes */
#define FRAME_HEADER_SIZE 9

static void append(struct evbuffer **buffer, const void *data, size_t size)
{
    if (!*buffer)
        *buffer = evbuffer_new();
    if (!*buffer || evbuffer_add(*buffer, data, size) < 0)
        abort();
}

static void write_bytes(struct http2_peer *peer, const void *data, size_t size)
{
    if (!peer->is_greeted) {
        append(&peer->early, data, size);
        peer->backlog += size;
        return;
    }
    peer->backlog = stream_is_full(peer->stream) ? peer->backlog + size : 0;
    stream_write(peer->stream, data, size);
}

/*
 * A server that has answered an upload early then resets it with no error. curl 7.88 loses the
 * answer if both come in one TLS record, so they stay apart, as nginx sends them.
 */
static bool stops_upload(const struct http2_peer *peer, const uint8_t *frame, size_t size)
{
    static const uint8_t no_error[4];

    return peer->is_client && size == FRAME_HEADER_SIZE + sizeof(no_error) &&
           frame[3] == NGHTTP2_RST_STREAM &&
           memcmp(frame + FRAME_HEADER_SIZE, no_error, sizeof(no_error)) == 0;
}

void http2_peer_send(struct http2_peer *peer)
{
    const uint8_t *data;
    ssize_t size;

    if (!peer->session || peer->is_broken || (!peer->is_client && !peer->is_greeted))
        return;
    while ((size = nghttp2_session_mem_send(peer->session, &data)) > 0) {
        if (stops_upload(peer, data, size))
            stream_flush(peer->stream);
        write_bytes(peer, data, size);
    }
    peer->is_broken |= size < 0;
}

bool http2_peer_is_full(const struct http2_peer *peer)
{
    return peer->stream && stream_is_full(peer->stream);
}

static struct http2_settings settings_for(const struct http2_peer *peer)
{
    nghttp2_session *other = peer->other->session;
    struct http2_settings settings = peer->settings;

    if (!other || !peer->other->has_greeted)
        return settings;
    settings.window =
        MIN(nghttp2_session_get_remote_settings(other, NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE),
            MAX_WINDOW);
    if (peer->is_client) {
        settings.streams =
            MIN(nghttp2_session_get_remote_settings(other, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS),
                HTTP2_MAX_STREAMS);
        settings.has_connect =
            nghttp2_session_get_remote_settings(other, NGHTTP2_SETTINGS_ENABLE_CONNECT_PROTOCOL);
    }
    return settings;
}

static void submit_settings(struct http2_peer *peer)
{
    nghttp2_settings_entry entries[4] = {
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, peer->settings.window},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HEAD_MAX_BYTES + 32 * HEAD_MAX_FIELDS},
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
        {NGHTTP2_SETTINGS_ENABLE_CONNECT_PROTOCOL, 1},
    };

    if (peer->is_client)
        entries[2] = (nghttp2_settings_entry){NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS,
                                              peer->settings.streams};
    peer->owes_settings_ack = true;
    peer->is_broken |= nghttp2_submit_settings(peer->session, NGHTTP2_FLAG_NONE, entries,
                                               peer->settings.has_connect ? 4 : 3) < 0;
}

/*
 * Clients decide by the first SETTINGS whether to try WebSockets, so ours wait for the server's.
 * Requests do not wait, and the frames that they cause are kept until now.
 */
static void greet(struct http2_peer *peer)
{
    http2_peer_send(peer);
    peer->is_greeted = true;
    peer->backlog = 0;
    submit_settings(peer);
    if (!peer->early)
        return;

    const uint8_t *data;
    const ssize_t size = nghttp2_session_mem_send(peer->session, &data);
    if (size > 0)
        write_bytes(peer, data, size);
    write_bytes(peer, evbuffer_pullup(peer->early, -1), evbuffer_get_length(peer->early));
    evbuffer_free(TAKE_PTR(peer->early));
}

void http2_peer_mirror_settings(struct http2_peer *peer)
{
    /* One at a time, since nghttp2 remembers each until it is acknowledged. */
    if (!peer->session || peer->owes_settings_ack)
        return;

    const struct http2_settings settings = settings_for(peer);
    const bool is_news = memcmp(&settings, &peer->settings, sizeof(settings)) != 0;

    peer->settings = settings;
    if (!peer->is_greeted)
        greet(peer);
    else if (is_news)
        submit_settings(peer);
}

/* In steps of a quarter at least, which keeps the updates few and the link busy. */
static void grant(struct http2_peer *peer, int32_t id, int64_t has, int64_t should_have)
{
    if (should_have > MAX(has, 0) && should_have - has >= should_have / 4)
        nghttp2_submit_window_update(peer->session, NGHTTP2_FLAG_NONE, id,
                                     (int32_t)(should_have - has));
}

void http2_peer_mirror_window(struct http2_peer *peer)
{
    const struct http2_peer *other = peer->other;

    if (!peer->session || !peer->is_greeted)
        return;

    const int64_t room = other->session ? nghttp2_session_get_remote_window_size(other->session)
                                        : NGHTTP2_INITIAL_CONNECTION_WINDOW_SIZE;
    grant(peer, 0, nghttp2_session_get_local_window_size(peer->session),
          MIN(room, MAX_WINDOW - (int64_t)other->queued));
}

size_t http2_stream_waiting(const struct http2_stream *stream)
{
    return stream->borrowed_size + (stream->queue ? evbuffer_get_length(stream->queue) : 0);
}

void http2_stream_mirror_window(struct http2_stream *stream)
{
    const struct http2_stream *other = stream->other;
    struct http2_peer *peer = stream->peer;

    /* New SETTINGS will move the window by themselves. */
    if (!stream->id || !peer->is_greeted || peer->owes_settings_ack)
        return;
    if (!stream->discards_input && !stream->holds_input && (!other->id || other->is_ending))
        return;

    /* It is negative after SETTINGS have shrunk the window, which the plainer call would hide. */
    const int64_t has =
        (int64_t)nghttp2_session_get_stream_effective_local_window_size(peer->session, stream->id) -
        nghttp2_session_get_stream_effective_recv_data_length(peer->session, stream->id);
    const int64_t room =
        stream->discards_input ? MAX_WINDOW
        : stream->holds_input
            ? HOLD_WINDOW
            : nghttp2_session_get_stream_remote_window_size(other->peer->session, other->id);
    grant(peer, stream->id, has,
          MIN(room, MAX_WINDOW) - (int64_t)(http2_stream_waiting(other) + other->unfiltered));
}

static void submit_ping(struct http2_peer *peer, uint8_t flags, const void *data)
{
    if (peer->session)
        peer->is_broken |= nghttp2_submit_ping(peer->session, flags, data) < 0;
}

void http2_peer_take_ping(struct http2_peer *peer, const nghttp2_ping *ping)
{
    struct http2_peer *other = peer->other;

    if (ping->hd.flags & NGHTTP2_FLAG_ACK) {
        if (other->pings_answered != other->pings_asked)
            submit_ping(other, NGHTTP2_FLAG_ACK,
                        other->pings[other->pings_answered++ % HTTP2_PINGS]);
    } else if (!other->session || peer->pings_asked - peer->pings_answered == HTTP2_PINGS) {
        submit_ping(peer, NGHTTP2_FLAG_ACK, ping->opaque_data);
    } else {
        /* No rule has judged its eight bytes, so they stay here. */
        const uint64_t number = peer->pings_asked++;

        memcpy(peer->pings[number % HTTP2_PINGS], ping->opaque_data, sizeof(ping->opaque_data));
        submit_ping(other, NGHTTP2_FLAG_NONE, &number);
    }
}

static bool ends_with_data(const struct http2_stream *stream)
{
    return stream->is_ending && !stream->has_ended && stream->trailers.count == 0;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is nghttp2's. */
static ssize_t offer_data(nghttp2_session *session, int32_t id, uint8_t *buffer, size_t room,
                          uint32_t *flags, nghttp2_data_source *source, void *context)
{
    struct http2_stream *stream = source->ptr;
    const size_t waiting = http2_stream_waiting(stream), size = MIN(waiting, room);

    (void)session, (void)id, (void)buffer, (void)context;
    if (size == 0 && !ends_with_data(stream))
        return NGHTTP2_ERR_DEFERRED;
    if (size > 0 && http2_peer_is_full(stream->peer))
        return NGHTTP2_ERR_PAUSE;
    *flags = NGHTTP2_DATA_FLAG_NO_COPY;
    if (size == waiting && ends_with_data(stream)) {
        *flags |= NGHTTP2_DATA_FLAG_EOF;
        stream->has_ended = true;
    }
    return (ssize_t)size;
}

int http2_stream_send_data(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header,
                           size_t size, nghttp2_data_source *source, void *context)
{
    struct http2_stream *stream = source->ptr;
    struct http2_peer *peer = stream->peer;

    (void)session, (void)frame, (void)context;
    write_bytes(peer, header, FRAME_HEADER_SIZE);
    if (stream->borrowed_size > 0) {
        write_bytes(peer, stream->borrowed, size);
        stream->borrowed += size;
        stream->borrowed_size -= size;
    } else if (size > 0) {
        write_bytes(peer, evbuffer_pullup(stream->queue, (ssize_t)size), size);
        evbuffer_drain(stream->queue, size);
        peer->queued -= size;
    }
    return 0;
}

/* nghttp2 lets HEADERS and resets overtake DATA, so each thing is handed over only in its turn. */
static void submit_next(struct http2_stream *stream)
{
    nghttp2_session *session = stream->peer->session;

    if (!stream->id || stream->unsent_heads > 0)
        return;
    if (http2_stream_waiting(stream) > 0 || ends_with_data(stream)) {
        const nghttp2_data_provider provider = {{.ptr = stream}, offer_data};

        if (stream->has_provider)
            nghttp2_session_resume_data(session, stream->id);
        else
            nghttp2_submit_data(session, NGHTTP2_FLAG_END_STREAM, stream->id, &provider);
        stream->has_provider = true;
    } else if (stream->trailers.count > 0) {
        http2_stream_send_head(stream, stream->trailers.fields, stream->trailers.count, true);
        http2_head_clear(&stream->trailers);
    } else if (stream->wants_reset &&
               !(stream->has_ended &&
                 nghttp2_session_get_stream_remote_close(session, stream->id))) {
        http2_stream_reset(stream, stream->reset_code);
    }
}

void http2_stream_send_head(struct http2_stream *stream, const nghttp2_nv *fields, size_t count,
                            bool is_last)
{
    if (!stream->id && stream->peer->is_client)
        return;

    const int32_t result =
        nghttp2_submit_headers(stream->peer->session, is_last ? NGHTTP2_FLAG_END_STREAM : 0,
                               stream->id ?: -1, NULL, fields, count, stream);
    if (result < 0) {
        stream->peer->is_broken = true;
        return;
    }
    stream->id = stream->id ?: result;
    stream->unsent_heads++;
    if (is_last)
        stream->is_ending = stream->has_ended = true;
}

void http2_stream_pass_head(struct http2_stream *stream, const struct http2_head *head,
                            const struct head_edits *edits, bool is_last)
{
    size_t count = head->count;
    AUTO_FREE nghttp2_nv *edited =
        edits && edits->count ? http2_head_edit(head, edits, &count) : NULL;

    http2_stream_send_head(stream, edited ?: head->fields, count, is_last);
}

void http2_stream_set_unfiltered(struct http2_stream *stream, size_t size)
{
    stream->peer->queued += size - stream->unfiltered;
    stream->unfiltered = size;
}

static void enqueue(struct http2_stream *stream, const void *data, size_t size)
{
    append(&stream->queue, data, size);
    stream->peer->queued += size;
}

static void keep_borrowed(struct http2_peer *peer)
{
    struct http2_stream *stream = TAKE_PTR(peer->borrower);

    if (stream && stream->borrowed_size > 0)
        enqueue(stream, stream->borrowed, TAKE(stream->borrowed_size, 0));
}

void http2_peer_settle(struct http2_peer *peer)
{
    http2_peer_send(peer);
    keep_borrowed(peer);
}

void http2_stream_write(struct http2_stream *stream, const void *data, size_t size)
{
    if (!stream->id || !size)
        return;
    if (stream->peer->borrower == stream)
        keep_borrowed(stream->peer);
    enqueue(stream, data, size);
    submit_next(stream);
}

void http2_stream_lend(struct http2_stream *stream, const uint8_t *data, size_t size)
{
    if (stream->peer->borrower)
        http2_peer_settle(stream->peer);
    if (!stream->id || http2_stream_waiting(stream) > 0) {
        http2_stream_write(stream, data, size);
        return;
    }
    stream->borrowed = data;
    stream->borrowed_size = size;
    stream->peer->borrower = stream;
    submit_next(stream);
}

void http2_stream_end(struct http2_stream *stream, struct http2_head *trailers)
{
    if (!stream->id || stream->is_ending)
        return;
    if (trailers && trailers->count > 0)
        stream->trailers = TAKE(*trailers, (struct http2_head){0});
    stream->is_ending = true;
    submit_next(stream);
}

static void drop_output(struct http2_stream *stream)
{
    if (stream->peer->borrower == stream)
        stream->peer->borrower = NULL;
    stream->borrowed_size = 0;
    http2_stream_set_unfiltered(stream, 0);
    if (stream->queue) {
        stream->peer->queued -= evbuffer_get_length(stream->queue);
        evbuffer_free(TAKE_PTR(stream->queue));
    }
    http2_head_clear(&stream->trailers);
    stream->is_ending = stream->has_ended;
    stream->wants_reset = false;
}

void http2_stream_reset(struct http2_stream *stream, uint32_t code)
{
    drop_output(stream);
    if (stream->id)
        nghttp2_submit_rst_stream(stream->peer->session, NGHTTP2_FLAG_NONE, stream->id, code);
}

void http2_stream_start_over(struct http2_stream *stream)
{
    if (stream->id)
        nghttp2_session_set_stream_user_data(stream->peer->session, stream->id, NULL);
    http2_stream_reset(stream, NGHTTP2_CANCEL);
    *stream = (struct http2_stream){.peer = stream->peer, .other = stream->other};
}

void http2_stream_reset_later(struct http2_stream *stream, uint32_t code)
{
    stream->wants_reset = true;
    stream->reset_code = code;
    submit_next(stream);
}

bool http2_stream_has_output(const struct http2_stream *stream)
{
    return stream->id && (stream->unsent_heads > 0 || http2_stream_waiting(stream) > 0 ||
                          stream->is_ending != stream->has_ended);
}

void http2_stream_on_sent(struct http2_stream *stream, const nghttp2_frame *frame)
{
    if (frame->hd.type == NGHTTP2_HEADERS)
        stream->unsent_heads--;
    else
        http2_stream_mirror_window(stream->other);
    submit_next(stream);
}

void http2_stream_on_closed(struct http2_stream *stream)
{
    drop_output(stream);
    stream->id = 0;
}
