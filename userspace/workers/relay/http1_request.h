/* What the head of an HTTP/1 request asks for, and whether a server could read it otherwise. */
#pragma once

#include "workers/relay/gate.h"
#include "workers/relay/http1_reader.h"

struct http1_target {
    char host[NAME_SIZE]; /* from a whole URL, CONNECT's target or Host; empty if none has one */
    uint16_t port;        /* 0 if none of them has one */
    bool is_whole_url, is_connect;
};

/*
 * Fills in `target`, and what `request` says about a head. Returns NULL, or why it deserves a 400.
 * The request's texts lie in the reader.
 */
const char *http1_request_examine(struct http1_reader *reader, bool is_tls,
                                  struct http1_target *target, struct gate_request *request);

/*
 * Whether it has a body that its method gives no meaning. Some servers leave one unread, and take
 * it for the next request, so they must be told that there is none.
 */
bool http1_request_has_stray_body(const struct gate_request *request);

/* Returns NULL, or why they deserve a 400. */
const char *http1_request_examine_trailers(const struct http1_reader *reader,
                                           const struct gate_request *request);
