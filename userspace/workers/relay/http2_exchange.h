/* A request and its reply: a stream of the client, and the server's that it is allowed to open. */
#pragma once

#include "workers/relay/buffer.h"
#include "workers/relay/http2_peer.h"

/* The exchanges of a connection. */
struct http2_exchanges {
    struct http2_peer client, server;
    struct site site;
    struct refusal *failure; /* or NULL: what a request gets for want of a server */

    struct http2_exchange *list;
    size_t count;
    size_t head_bytes; /* the most that they can be holding */
    bool has_refused;
    bool wants_server; /* one may be in EXCHANGE_DIALLING */
};

enum exchange_state {
    EXCHANGE_NEW,      /* until it shows whether it has a body */
    EXCHANGE_HOLDING,  /* its body goes to the gate */
    EXCHANGE_ASKING,   /* it waits for a person */
    EXCHANGE_DIALLING, /* it may go, and its server has left meanwhile */
    EXCHANGE_OPEN,
    EXCHANGE_OVER, /* the relay has ended it, and nothing more passes */
};

struct http2_exchange {
    struct http2_exchanges *all;
    struct http2_exchange *prev, *next;
    struct http2_stream client, server;
    struct gate_request request;
    enum exchange_state state;

    struct http2_head head; /* the request's, if it does not go at once or may go again */
    struct event *new_timer;
    struct buffer late;  /* of its body: what has come in EXCHANGE_DIALLING or a pause */
    int64_t length_left; /* of the request's body, or -1 */
    bool has_request_ended;

    struct reply_filter *filter;
    struct http2_head reply_head; /* a 401 that is paused for the gate; later, the trailers */
    struct buffer paused_body;
    bool is_paused, is_filtering;
    bool has_reply_ended; /* though the client's stream may be waiting for a filter or a pause */
    bool owes_reset;      /* the server's, which waits with it */
    uint32_t reset_code;

    size_t head_bytes;
    bool is_grpc, is_finished;
    char *location;
    char texts[]; /* the method and the path */
};

#define EXCHANGE_OF(pointer, member)                                                               \
    ((struct http2_exchange *)((char *)(pointer)-offsetof(struct http2_exchange, member)))

#define HTTP2_MAX_HEAD_BYTES (16 << 20) /* of all the exchanges of a connection */

struct http2_exchange *http2_exchange_add(struct http2_exchanges *all, int32_t id,
                                          const struct http2_request *request,
                                          const struct gate_request *notes);

/* Whether the connection has room for it. */
bool http2_exchange_charge(struct http2_exchange *exchange, const struct http2_head *head);

/* Each of these ends it. The first leaves its streams to the caller. */
void http2_exchange_finish(struct http2_exchange *exchange);
void http2_exchange_abandon(struct http2_exchange *exchange, uint32_t code);
void http2_exchange_refuse(struct http2_exchange *exchange, const struct refusal *refusal);
void http2_exchange_reject(struct http2_exchange *exchange, struct http2_fault fault);

void http2_exchange_free_if_closed(struct http2_exchange *exchange);
