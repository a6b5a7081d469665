/* Puts placeholders where a reply has a secret's value. No length ever changes. */
#pragma once

#include "workers/relay/stage.h"

/* For a body, or an upgraded connection that is no WebSocket. */
struct stage *scrubber_open(void);

/* For the frames that a WebSocket's server sends. It has agreed to no extension. */
struct stage *scrubber_open_websocket(void);

/* In place, for a field's name or value. Returns whether it changed anything. */
bool scrubber_scrub(char *text, size_t length);
