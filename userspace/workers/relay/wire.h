/* The socket under a stream: its bytes as they travel, and what it is ready for. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <sys/types.h>

#include "workers/relay/buffer.h"

#define WIRE_READ_BYTES ((size_t)64 * 1024)

struct wire {
    int fd;
    struct event *event; /* made active when the socket has news */
    struct buffer in, out;
    int failure; /* the socket's first error, as a negative errno */
    bool is_connected, is_readable, is_writable, has_hung_up;
    bool must_drain; /* a short read does not prove that nothing more is waiting */
    bool has_ended;  /* all its input has been read */
};

/* Takes the socket. The wire must not move. */
void wire_open(struct wire *wire, int fd, event_callback_fn on_news, void *context);
void wire_close(struct wire *wire, bool with_reset);

/* Adds to `in`. Returns how much, 0 at the peer's FIN, -EAGAIN, or the failure. */
ssize_t wire_receive(struct wire *wire);

/* Adds to `out`, or sends at once what is worth a system call of its own. */
void wire_write(struct wire *wire, const char *data, size_t size);
void wire_flush(struct wire *wire);

/* Drops the output, and makes the event active. Only the first failure counts. */
void wire_fail(struct wire *wire, int failure);
