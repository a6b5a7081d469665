/*
 * What the relay sends to one end of an HTTP/2 connection, and the credit that it gives that end.
 *
 * A sender gets only as much credit as the receiver has given the relay. So the two set the pace
 * as if they spoke directly, and a stalled stream leaves next to nothing waiting here.
 */
#pragma once

#include <event2/buffer.h>

#include "workers/relay/http2_head.h"
#include "workers/relay/stream.h"

#define HTTP2_MAX_STREAMS 1000
#define HTTP2_PINGS 8

struct http2_settings {
    uint32_t window, streams, has_connect;
};

struct http2_peer {
    nghttp2_session *session; /* both are NULL for a server that is gone */
    struct stream *stream;
    struct http2_peer *other;
    bool is_client;

    bool has_greeted, is_greeted; /* its first SETTINGS have come, and ours have gone */
    struct evbuffer *early;       /* frames that must follow ours */
    struct http2_settings settings;
    bool owes_settings_ack;

    uint8_t pings[HTTP2_PINGS][8]; /* its own, until the other end has answered one for each */
    unsigned pings_asked, pings_answered;

    size_t queued;                 /* bytes of bodies that wait for it */
    size_t backlog;                /* bytes written since its socket filled up */
    struct http2_stream *borrower; /* has bytes for it that are still in the other's input */
    bool is_shut, is_broken;
};

/* A stream of a peer, with what is still to be sent on it, in this order. */
struct http2_stream {
    struct http2_peer *peer;
    struct http2_stream *other;
    int32_t id; /* 0 unless it is open */

    unsigned unsent_heads;
    const uint8_t *borrowed;
    size_t borrowed_size;
    struct evbuffer *queue;
    struct http2_head trailers;
    bool is_ending, has_ended;
    bool wants_reset;
    uint32_t reset_code;

    bool has_provider;
    bool discards_input, holds_input; /* so its credit does not depend on the other end */
    size_t unfiltered; /* bytes for it that have yet to pass a filter, and count as queued */
};

/* Writes every frame that is ready, except DATA while the socket is full. */
void http2_peer_send(struct http2_peer *peer);
bool http2_peer_is_full(const struct http2_peer *peer);

/* Sends or copies what was borrowed for the peer. The other's input may then be consumed. */
void http2_peer_settle(struct http2_peer *peer);

/* Each gives the peer what the other end has given the relay, if that is news. */
void http2_peer_mirror_settings(struct http2_peer *peer);
void http2_peer_mirror_window(struct http2_peer *peer);
void http2_stream_mirror_window(struct http2_stream *stream);

/* The other end answers a PING, so that a keep-alive notices when it is dead. */
void http2_peer_take_ping(struct http2_peer *peer, const nghttp2_ping *ping);

/* On a server's stream that is not open, this opens it, unless the server takes no more. */
void http2_stream_send_head(struct http2_stream *stream, const nghttp2_nv *fields, size_t count,
                            bool is_last);

/* The first borrows from the other's input, until http2_peer_settle(). The second copies. */
void http2_stream_lend(struct http2_stream *stream, const uint8_t *data, size_t size);
void http2_stream_write(struct http2_stream *stream, const void *data, size_t size);

/* Takes what `trailers` holds. It may be NULL. */
void http2_stream_end(struct http2_stream *stream, struct http2_head *trailers);

/* The first waits for what is still to be sent, and the second drops it. */
void http2_stream_reset_later(struct http2_stream *stream, uint32_t code);
void http2_stream_reset(struct http2_stream *stream, uint32_t code);

/* With the edits made. They may be NULL. */
void http2_stream_pass_head(struct http2_stream *stream, const struct http2_head *head,
                            const struct head_edits *edits, bool is_last);

void http2_stream_set_unfiltered(struct http2_stream *stream, size_t size);
size_t http2_stream_waiting(const struct http2_stream *stream);

/* Resets a server's stream and forgets it, so that it can be opened again. */
void http2_stream_start_over(struct http2_stream *stream);

bool http2_stream_has_output(const struct http2_stream *stream);

/* For nghttp2's callbacks. */
void http2_stream_on_sent(struct http2_stream *stream, const nghttp2_frame *frame);
void http2_stream_on_closed(struct http2_stream *stream);
int http2_stream_send_data(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header,
                           size_t size, nghttp2_data_source *source, void *context);
