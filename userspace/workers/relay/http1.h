/* HTTP/1.0 and 1.1 between a client and a server. Each function takes its streams. */
#pragma once

#include "workers/relay/gate.h"
#include "workers/relay/stream.h"

/* Inside TLS. With no `server`, each request that is allowed gets `failure`. */
void http1_serve(struct stream *client, struct stream *server, const struct site *site,
                 const struct refusal *failure);

/* With no TLS: each request names its own site at `site->to`, and is dialled once it is allowed. */
void http1_serve_plain(struct stream *client, const struct site *site);

/* For a client that takes the relay for the company's proxy: CONNECT, and whole URLs. */
void http1_serve_proxy(struct stream *client, const struct process *process);
