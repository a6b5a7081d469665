/* What happens on a connection, for the exchanges that it concerns. */
#pragma once

#include "workers/relay/http2_exchange.h"

/* It may take what `head` holds. */
void http2_exchanges_take_head(struct http2_stream *from, struct http2_head *head, bool is_last);

void http2_exchanges_take_data(struct http2_stream *from, const uint8_t *data, size_t size);
void http2_exchanges_take_end(struct http2_stream *from);
void http2_exchanges_on_sent(struct http2_stream *stream, const nghttp2_frame *frame);

/* Frees the exchange with its second stream. */
void http2_exchanges_on_closed(struct http2_stream *stream, uint32_t code);

void http2_exchanges_mirror_windows(struct http2_exchanges *all, const struct http2_peer *peer);
bool http2_exchanges_have_output(const struct http2_exchanges *all, const struct http2_peer *peer);

/* Whether one can do without the server that the connection had, and waits for the gate or another.
 */
bool http2_exchanges_are_waiting(const struct http2_exchanges *all);

/* After the client's half-close: cancels the requests that it has not finished, or that wait. */
void http2_exchanges_end_requests(struct http2_exchanges *all);

/* After the server's session is deleted. Replies that have come are still delivered. */
void http2_exchanges_lose_server(struct http2_exchanges *all);

/* Sends those that wait for a server. With a refusal, there is none, and they get that. */
void http2_exchanges_gain_server(struct http2_exchanges *all, const struct refusal *refusal);

/* Resets each stream whose reply will never be whole, after what has come of it. */
void http2_exchanges_reset_unanswered(struct http2_exchanges *all);

/* Ends them all and sends nothing. No session may run afterwards. */
void http2_exchanges_clear(struct http2_exchanges *all);
