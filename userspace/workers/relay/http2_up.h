/* An HTTP/2 request, from the client to the server. */
#pragma once

#include "workers/relay/http2_exchange.h"

/* These two may take what `head` holds. */
void http2_up_start(struct http2_exchanges *all, int32_t id, struct http2_head *head, bool is_last);
void http2_up_take_trailers(struct http2_exchange *exchange, struct http2_head *head, bool is_last);

void http2_up_take_data(struct http2_exchange *exchange, struct span bytes);
void http2_up_take_end(struct http2_exchange *exchange);

/* Sends one that the gate lets go, with what has come of it, or has it wait for a new server. */
void http2_up_send(struct http2_exchange *exchange);

/* After a pause: passes on what has come meanwhile. */
void http2_up_catch_up(struct http2_exchange *exchange);
