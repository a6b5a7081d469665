/* A block of HTTP/2 header fields, and what makes a request's well-formed. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "workers/relay/gate.h"

/* Starts zeroed. Each name and value has a NUL after it, and may have others inside. */
struct http2_head {
    nghttp2_nv *fields;
    nghttp2_rcbuf **texts; /* two for each field */
    size_t count, capacity;
    size_t bytes;
    bool is_too_large; /* it then has only its first fields */
};

void http2_head_add(struct http2_head *head, nghttp2_rcbuf *name, nghttp2_rcbuf *value,
                    uint8_t flags);

/* The first keeps the arrays for the next block. */
void http2_head_empty(struct http2_head *head);
void http2_head_clear(struct http2_head *head);

/* The value of the first field of that name, or NULL. */
const char *http2_head_find(const struct http2_head *head, const char *name);

/* It lasts as long as the fields, wherever the struct moves. */
struct head http2_head_view(const struct http2_head *head);

/* Its fields with the edits made, which they borrow from both. The caller frees the array. */
nghttp2_nv *http2_head_edit(const struct http2_head *head, const struct head_edits *edits,
                            size_t *count);

/* A reply's status, or 0 if it has none that HTTP/2 allows. */
unsigned http2_head_status(const struct http2_head *head);

struct http2_request {
    const char *method, *scheme, *authority, *path, *protocol, *host; /* each may be NULL */
    int64_t length;                                                   /* or -1 */
    bool is_grpc;
};

/* What is wrong with a request, for gate_reject(). Nothing is, if `why` is NULL. */
struct http2_fault {
    enum reason reason;
    unsigned status;
    const char *why;
};

/* Fills in as much of `request` as it can in any case, and notes overrides in `gate`. */
struct http2_fault http2_read_request(const struct http2_head *head, struct http2_request *request,
                                      struct gate_request *gate);

struct http2_fault http2_check_trailers(const struct http2_head *head);
