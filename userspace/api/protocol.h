/* What both ends of the control socket share. daemon/client.h describes the requests. */
#pragma once

#include <event2/buffer.h>
#include <sys/un.h>

#include "base/error.h"
#include "base/json.h"

/*
 * Every request has "version", and may have "sudo_user". A reply is {"result": ...}, or {"error":
 * MESSAGE, "errno": NUMBER}.
 */
#define PROTOCOL_VERSION 1

/* Room for the largest policy, packed. */
#define PROTOCOL_MAX_BYTES ((size_t)512 << 20)

/*
 * A message is a JSON object on one line. A request's "policy" and a result's "difference" can have
 * a million lines, which JSON is slow to quote, so they follow the line as they are, and the member
 * holds their size. This leaves `message` in that form. Returns -EINVAL if it cannot be encoded.
 */
int protocol_write(json_t *message, struct evbuffer *out);

/* What has come of one message. It starts zeroed. */
struct protocol_reader {
    size_t searched; /* how much of the input is known to hold no newline */
    json_t *message; /* once its line is there */
};

/* Takes any bytes. Returns 0 and the whole message, -EAGAIN if more must come, or a fault. */
int protocol_read(struct protocol_reader *reader, struct evbuffer *in, json_t **message,
                  struct error *error);
void protocol_reader_clear(struct protocol_reader *reader);

/*
 * The address of the socket at `path`, however long. It is valid while the descriptor that this
 * returns stays open. Returns a negative errno on failure.
 */
int protocol_address(const char *path, struct sockaddr_un *address);
