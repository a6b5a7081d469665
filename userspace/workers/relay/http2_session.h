/* nghttp2's two sessions of a connection, and where each frame that they read is taken. */
#pragma once

#include "workers/relay/http2_exchanges.h"

struct http2_input {
    struct http2_connection *connection;
    struct http2_peer *peer;
    struct http2_head head; /* the block that is arriving */
    size_t field_bytes;
    bool may_read, is_paused, has_ended;
    bool owes_error; /* a GOAWAY with the server's error waits to be sent to it */
    int failure;
    const char *fault; /* how it broke the protocol */
};

struct http2_connection {
    struct http2_exchanges all;
    struct http2_input client, server;
    struct redial *redial;
    bool is_leaving, has_passed_error; /* the client has a GOAWAY, and one with an error */
};

void http2_session_open(struct http2_input *input);

/* Gives up its stream too. Takes one that is closed already. */
void http2_session_close(struct http2_input *input, bool is_reset);

/* Sends GOAWAY. Later streams are ignored, and the client may send them again elsewhere. */
void http2_dismiss_client(struct http2_connection *connection, uint32_t code, const uint8_t *detail,
                          size_t size);
