/* HTTP/2 between a client and a server, stream for stream. */
#pragma once

#include "workers/relay/gate.h"
#include "workers/relay/stream.h"

/* Takes the streams. With no `server`, each request that is allowed gets `failure`. */
void http2_serve(struct stream *client, struct stream *server, const struct site *site,
                 const struct refusal *failure);
