/* A connection whose bytes pass untouched. */
#pragma once

#include "workers/relay/gate.h"
#include "workers/relay/stream.h"

/* Takes the stream, and dials the site. What is unconsumed in the stream goes first. */
void tunnel_start(struct stream *client, const struct site *site);
