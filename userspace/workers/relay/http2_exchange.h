/* A request and its reply: a stream of the client, and the server's that it is allowed to open. */
#pragma once

#include "workers/relay/http2_peer.h"

/* The exchanges of a connection. */
struct http2_exchanges {
    struct http2_peer client, server;
    struct site site;
    struct refusal *failure; /* or NULL: what a request gets for want of a server */

    struct http2_exchange *list;
    size_t count;
    size_t head_bytes; /* the most that they can be holding */
    bool has_refused;
};

/* Each of these may take what `head` holds. */
void http2_exchange_start(struct http2_exchanges *all, int32_t id, struct http2_head *head,
                          bool is_last);
void http2_exchange_take_head(struct http2_stream *from, struct http2_head *head, bool is_last);

void http2_exchange_take_data(struct http2_stream *from, const uint8_t *data, size_t size);
void http2_exchange_take_end(struct http2_stream *from);

/* Frees the exchange with its second stream. */
void http2_exchange_on_closed(struct http2_stream *stream, uint32_t code);

void http2_exchanges_mirror_windows(struct http2_exchanges *all, const struct http2_peer *peer);
bool http2_exchanges_have_output(const struct http2_exchanges *all, const struct http2_peer *peer);

/* After the client's half-close: cancels the requests that it has not finished. */
void http2_exchanges_end_requests(struct http2_exchanges *all);

/* After the server's session is deleted. Replies that have come are still delivered. */
void http2_exchanges_lose_server(struct http2_exchanges *all);

/* Resets each stream whose reply will never be whole, after what has come of it. */
void http2_exchanges_reset_unanswered(struct http2_exchanges *all);

/* Ends them all and sends nothing. No session may run afterwards. */
void http2_exchanges_clear(struct http2_exchanges *all);
