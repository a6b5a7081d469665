/*
 * A client's HTTP/1 connection, and the one exchange that is under way on it. Its request and its
 * reply move independently. The next request is read only when both have ended.
 */
#pragma once

#include "workers/relay/dial.h"
#include "workers/relay/http1_request.h"
#include "workers/relay/lookup.h"
#include "workers/relay/redial.h"

enum http1_flow {
    FLOW_IDLE, /* no reply is due; or the request waits for its server */
    FLOW_HEAD,
    FLOW_HOLD,   /* the request's body goes to the gate */
    FLOW_PAUSED, /* the request waits for a person; or a 401 for the gate */
    FLOW_BODY,
    FLOW_DISCARD, /* the body of a request that the relay has answered */
    FLOW_DONE,    /* the message is complete */
    FLOW_RAW,     /* after a 101 */
    FLOW_ENDED,   /* this direction carries nothing more */
};

struct http1_session;

/* Finds a request's site, and has it admitted or answers it. `fault` is why it is malformed. */
typedef void http1_route(struct http1_session *session, const struct http1_target *target,
                         const char *fault);

struct http1_session {
    struct stream *client, *server;
    struct site site;
    struct refusal *failure; /* why there is no server, if none can be dialled */
    http1_route *route;
    void (*send)(struct http1_session *session); /* a request that the gate lets go */
    gate_reconsidered *reconsidered;

    struct dial *dial;
    struct redial *redial;
    struct lookup *lookup;
    struct event *deadline; /* for a request's head */
    bool has_deadline;
    bool is_via_proxy; /* `server` is the company's proxy */
    bool has_asked;    /* `server` has had a request */
    bool is_over;      /* both streams are given up, and the session is about to be freed */

    struct http1_reader from_client, from_server;
    struct gate_request request;
    struct gate_reply reply;
    enum http1_framing reply_framing; /* as the client gets it */
    enum http1_flow up, down;
    bool has_lost_chunks; /* some of the request's body was held, so its chunks are cut anew */
    unsigned interim_replies;
    bool awaits_continue; /* the client may hold its body back */
    bool is_last;
};

/* Reports the exchange, and gets ready for another or closes. */
void http1_session_next(struct http1_session *session);

/* Each ends the session and both of its connections. */
void http1_session_close(struct http1_session *session);
void http1_session_reset(struct http1_session *session);

/* Ends the connection to the server so that it cannot take a part of a request for the whole. */
void http1_session_drop_server(struct http1_session *session);

/* Answers in the server's place. If its reply has begun, all that is left is a reset. */
void http1_session_answer(struct http1_session *session, const struct refusal *refusal);

/* Does what the gate has said of the request. */
void http1_session_follow(struct http1_session *session, enum gate_step step,
                          const struct refusal *refusal);

/* For a request after which the connection cannot go on. */
void http1_session_reject(struct http1_session *session, enum reason reason, unsigned status,
                          const char *why);

/* The same, for one whose head could not be read. */
void http1_session_reject_head(struct http1_session *session, unsigned status, const char *why);
