/* A TCP connection, with or without TLS. An idle one holds no buffer. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct stream;

/* Takes a non-blocking socket. */
struct stream *stream_open(int fd);

/* With those that have been given up and are still closing. */
size_t stream_count(void);

/*
 * The loop calls `ready`, never a function below: when there may be more to read, when output has
 * drained, and when the connection ends or fails, even if no one is reading. Calls are by edge:
 * after one, there is another for input only once stream_peek() has returned -EAGAIN. It is also
 * called once after this function, and may close the stream.
 */
void stream_watch(struct stream *stream, void (*ready)(void *context), void *context);

/* Has `ready` called in a later turn of the loop, for a reader that lets others go first. */
void stream_wake(struct stream *stream);

/*
 * The bytes that have come, which stay until they are consumed; it reads only if there are none.
 * Returns their number, 0 at the peer's orderly end, -EAGAIN, or another negative errno for good.
 */
ssize_t stream_peek(struct stream *stream, const char **data);
void stream_consume(struct stream *stream, size_t size);

/* Copies. After a failure, it drops what it gets. */
void stream_write(struct stream *stream, const void *data, size_t size);

/* Sends what the socket takes now. The loop sends the rest. */
void stream_flush(struct stream *stream);

/* Takes back what has not been sent. Only stream_reset() may follow. */
void stream_drop_output(struct stream *stream);

/* Whether a writer should wait for `ready` before it writes more. */
bool stream_is_full(const struct stream *stream);

/* Why it can send no more, as after a reset, or 0. What came before that can still be read. */
int stream_failure(const struct stream *stream);

/* A half-close, after all that was written. */
void stream_shutdown(struct stream *stream);

/*
 * Each gives the stream up, and takes NULL. The first delivers what was written, within a time
 * limit on progress, and discards further input so that the peer gets no reset in its place. The
 * second sends what the socket takes now, and then a reset.
 */
void stream_close(struct stream *stream);
void stream_reset(struct stream *stream);

/* The rest is for setting a connection up. */

struct ssl_st;

/* Whether its connect() has finished. Ask stream_failure() first. */
bool stream_is_connected(const struct stream *stream);

/* Whether a FIN or a reset has come, even behind bytes that are not read yet. */
bool stream_has_hung_up(const struct stream *stream);

/* With no TLS: as stream_peek(), but it reads on, and returns a number only if that has grown. */
ssize_t stream_peek_more(struct stream *stream, const char **data);

/* Takes `ssl`, which goes on from the first byte that is not consumed. */
void stream_start_tls(struct stream *stream, struct ssl_st *ssl);

/*
 * Returns 0 once the handshake is done, -EAGAIN, -EPROTO with the cause in OpenSSL's error queue,
 * -EPIPE if the peer has closed, or the socket's failure. Its last flight waits for a flush.
 */
int stream_handshake(struct stream *stream);

/* If either peer ends its TLS with no close_notify, the other gets none, and can tell as much. */
void stream_pair(struct stream *one, struct stream *other);
