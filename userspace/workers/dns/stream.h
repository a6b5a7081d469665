/* DNS over TCP puts a two-byte length before each message. */
#pragma once

#include <event2/buffer.h>
#include <stdint.h>

void dns_stream_write(struct evbuffer *out, const uint8_t *message, size_t size);

/* Removes one message and returns its size; -EAGAIN if there is none yet, -EMSGSIZE past `limit`.
 */
int dns_stream_read(struct evbuffer *in, uint8_t *message, size_t limit);
