/* The relay's own replies in HTTP/2. */
#pragma once

#include "workers/relay/http2_peer.h"

void http2_refuse(struct http2_stream *stream, const struct refusal *refusal, bool is_head);

/* For gRPC, whose clients show a status and a message, and never a body. */
void http2_refuse_call(struct http2_stream *stream, const struct refusal *refusal);
