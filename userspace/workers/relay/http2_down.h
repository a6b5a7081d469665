/* An HTTP/2 reply, from the server to the client. */
#pragma once

#include "workers/relay/http2_exchange.h"

/* It may take what `head` holds. */
void http2_down_take_head(struct http2_exchange *exchange, struct http2_head *head, bool is_last);

void http2_down_take_data(struct http2_exchange *exchange, struct span bytes);
void http2_down_take_end(struct http2_exchange *exchange);

/* Resets the client's stream, after what has come for it. */
void http2_down_take_reset(struct http2_exchange *exchange, uint32_t code);

/* Lets more out of its filter, if the client's stream has room. */
void http2_down_pump(struct http2_exchange *exchange);
