/* Asking a company's proxy for a tunnel. */
#pragma once

#include "base/error.h"
#include "workers/relay/gate.h"
#include "workers/relay/stream.h"

#define REFUSAL_PROXY "proxy"

struct proxy_connect;

/* Copies what it needs of `proxy`. */
struct proxy_connect *proxy_connect_new(const struct gate_proxy *proxy, uint16_t port);
void proxy_connect_free(struct proxy_connect *request);

/*
 * Sends the request, and reads on in the reply. Returns 0 when the stream has become the tunnel,
 * -EAGAIN, or another negative errno.
 */
int proxy_connect_advance(struct proxy_connect *request, struct stream *stream,
                          struct error *error);
