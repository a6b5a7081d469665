/* HTTP/1 messages from a stream, part by part: strictly from a client, leniently from a server. */
#pragma once

#include <llhttp.h>
#include <stdbool.h>
#include <stdint.h>

#include "workers/relay/http1_section.h"
#include "workers/relay/stream.h"

enum http1_framing {
    HTTP1_NO_BODY,
    HTTP1_BY_LENGTH,
    HTTP1_BY_CHUNKS,
    HTTP1_BY_CLOSE,
};

enum http1_place {
    HTTP1_IN_START_LINE,
    HTTP1_IN_FIELDS,
    HTTP1_IN_DATA,
    HTTP1_IN_CHUNK_SIZE,
    HTTP1_IN_CHUNK_END,
    HTTP1_IN_TRAILERS,
    HTTP1_AT_END,
};

struct http1_reader {
    llhttp_t parser;
    enum http1_place place;
    struct http1_section head, trailers;
    struct http1_field field; /* of the line that llhttp has */
    size_t word, word_length; /* in the head's text: a request's target, or a reply's phrase */
    size_t fields_start;
    uint64_t chunk_size, remaining;

    /* After HTTP1_HEAD. */
    enum http1_framing framing;
    uint64_t content_length;
    bool is_1_0, keeps_alive;

    /* After HTTP1_BAD. */
    unsigned status;
    const char *why;
    bool is_foreign; /* it is no HTTP/1 at all */
};

enum http1_part {
    HTTP1_WAIT,
    HTTP1_HEAD,
    HTTP1_DATA,
    HTTP1_END,    /* of the message; its trailers are in the reader */
    HTTP1_CLOSED, /* before the message began */
    HTTP1_CUT,    /* closed within it */
    HTTP1_FAILED, /* as by a reset */
    HTTP1_BAD,
};

/* Some of a body. The caller consumes it from the stream. */
struct http1_data {
    const char *bytes;
    size_t size;
    uint64_t opens_chunk; /* the size of the chunk that it begins, or 0 */
    bool ends_chunk;
};

/* For each message. The reader starts zeroed. */
void http1_reader_begin(struct http1_reader *reader, llhttp_type_t type);
void http1_reader_free(struct http1_reader *reader);

enum http1_part http1_read(struct http1_reader *reader, struct stream *stream,
                           struct http1_data *data);

/* After the head of a reply that has no body, whatever its fields say. */
void http1_reader_skip_body(struct http1_reader *reader);

/* Whether it holds some of a head, and not all. */
bool http1_reader_is_in_head(const struct http1_reader *reader);

/* NULL until the start line has been read. The second is the target, or a reply's phrase. */
const char *http1_reader_method(const struct http1_reader *reader);
char *http1_reader_word(const struct http1_reader *reader);
