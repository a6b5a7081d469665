/* A client's connection, from its first bytes until a protocol takes it over. */
#pragma once

#include "workers/relay/gate.h"
#include "workers/relay/stream.h"

/*
 * Takes the stream, with what is unconsumed in it, and tells TLS, plain HTTP and anything else
 * apart. The site has a name only after a CONNECT, and a hello must then give the same.
 */
void connection_start(struct stream *client, const struct site *site);
