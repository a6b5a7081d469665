/* The two handshakes of an inspected connection: the server's first, so the client can mirror it.
 */
#pragma once

#include "workers/relay/gate.h"
#include "workers/relay/stream.h"

/* Takes the stream, and `ssl`, which has consumed the hello and is paused at it. */
void inspect_start(struct stream *client, struct ssl_st *ssl, const struct site *site);
