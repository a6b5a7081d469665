/* A sink that writes one message for each event to a socket. */
#pragma once

#include "workers/export/sink.h"

struct channel {
    struct sink sink;
    struct socket_target target;
    int fd; /* negative until it has connected */
    void (*format)(const struct channel *channel, const struct sink_event *event, FILE *out);
};

/* The caller allocates `channel`, and sets `format`. */
void channel_init(struct channel *channel, const struct socket_target *target);

/* On a stream, each message follows its length, as in RFC 6587. */
int channel_send(struct sink *sink, const struct sink_batch *batch, struct sink_receipt *receipt);

/* Frees it too. */
void channel_close(struct sink *sink);
