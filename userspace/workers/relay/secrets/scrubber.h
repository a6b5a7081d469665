/* Puts placeholders where a reply has a secret's value. */
#pragma once

#include "workers/relay/stage.h"

/*
 * For a body, or an upgraded connection that is no WebSocket. Its length stays the same.
 * After `is_last` it can take another.
 */
struct stage *scrubber_open(void);

/*
 * For the frames that a WebSocket's server sends. It has agreed to no extension. A message that
 * comes in fragments may leave in others.
 */
struct stage *scrubber_open_websocket(void);

/* For a body of gRPC's messages. Its length stays the same. */
struct stage *scrubber_open_grpc(void);

/* In place, for a field's name or value. Returns whether it changed anything. */
bool scrubber_scrub(char *text, size_t length);
