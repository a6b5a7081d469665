/* Writes HTTP/1 messages anew, from what a reader has found in them. */
#pragma once

#include "workers/relay/gate.h"
#include "workers/relay/http1_reader.h"

/* `proxy` is the one that `server` leads to, or NULL. */
void http1_write_request(struct stream *server, const struct http1_reader *reader,
                         const struct gate_request *request, const struct gate_proxy *proxy);

/* With `is_last` it says that the connection closes. Without `has_chunks` it announces none. */
void http1_write_reply(struct stream *client, const struct http1_reader *reader,
                       const struct head_edits *edits, bool is_last, bool has_chunks);

/* As one chunk, or as they are. */
void http1_write_body(struct stream *to, enum http1_framing framing, struct span bytes);

/* For a body in chunks. */
void http1_write_chunk(struct stream *to, const struct http1_reader *reader,
                       const struct http1_data *data);
void http1_write_trailers(struct stream *to, const struct http1_reader *reader);

/* Answers the request in `reader`, however little of it there is. */
void http1_write_refusal(struct stream *client, const struct http1_reader *reader,
                         const struct refusal *refusal, bool is_last);
