/* A sink that writes one message for each event to a socket. */
#pragma once

#include "workers/export/sink.h"

struct socket_sink {
    struct sink sink;
    enum sink_kind kind;
    struct socket_target target; /* of a Unix socket, only the family and type count */
    int fd;                      /* negative until it has connected */
    size_t line_limit;           /* a request's event that is longer is shortened */
    void (*format)(const struct socket_sink *self, const struct sink_event *event, FILE *out);
};

/* The caller allocates `self`, and sets `line_limit` and `format`. */
void socket_sink_init(struct socket_sink *self, enum sink_kind kind,
                      const struct socket_target *target);

/* On a stream, each message follows its length, as in RFC 6587. */
int socket_sink_send(struct sink *sink, const struct sink_batch *batch,
                     struct sink_receipt *receipt);

/* Frees it too. */
void socket_sink_close(struct sink *sink);
