/* The way to a server: its address, another of its name, or a company's proxy. */
#pragma once

#include "workers/relay/gate.h"
#include "workers/relay/stream.h"

struct dial;

/* From the loop, once. It gets either a stream or a refusal, and the dial is then gone. */
typedef void dial_done(void *context, struct stream *server, const struct refusal *refusal);

/*
 * Connects, with no TLS. Through a proxy the stream is a tunnel, except for FORM_HTTP with no
 * `needs_tunnel`: that one leads to the proxy itself, and takes requests with a whole URL and its
 * credentials.
 */
struct dial *dial_start(const struct site *site, dial_done *done, void *context);

/* Takes NULL. */
void dial_cancel(struct dial *dial);
