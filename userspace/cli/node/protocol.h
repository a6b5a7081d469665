/*
 * What `kubectl egressctl` asks of a node. In the agent's pod it executes
 *
 *     egressctl kube-request VERB NAMESPACE USER JSON
 *
 * An admission policy has checked that USER is the caller, who may do VERB in NAMESPACE. Nothing
 * has checked the JSON, a node_request, so it can only narrow what those three allow.
 *
 * The answer is JSON objects, one a line:
 *
 *   {"sandboxes"|"requests"|"traffic": [...]}   as the API lists them; again whenever they change
 *   {"event": {...}, "ended": BOOL}             "ended" says that its request can have no answer
 *   {"results": [...]}                          the API's replies, one for each sandbox
 *   {"seq": N, "synced": BOOL}                  a sign of life, and where the events would resume
 *   {"done": true} or {"error": {...}}          the last line
 *
 * The command ends when its standard input does, since a runtime would leave it running.
 */
#pragma once

#include <stdint.h>

#include "base/fields.h"

#define NODE_COMMAND "kube-request"
#define NODE_ALL_NAMESPACES "*"

/* A stream is quiet for no longer than this. */
#define NODE_HEARTBEAT_SECONDS 2

/* Starts zeroed. */
struct node_request {
    /* Which sandboxes. With none of these, a change needs `is_for_all`. */
    char *pod, *sandbox_id, *request_id;
    struct labels labels;
    struct strings pod_uids; /* they count as having the labels, which a node may not know yet */
    bool is_for_all;

    /* For the verb "view". */
    bool wants_sandboxes, wants_requests, wants_traffic, wants_events, follows;
    bool wants_status, wants_body;
    uint64_t after; /* the seq of an event, or an offset in a body */
    uint64_t since_ns;
    uint32_t last;

    /* For a change. */
    char *rule, *by, *reason;
    uint32_t seconds;
};

extern const struct field node_request_fields[];

static inline void node_request_clear(struct node_request *request)
{
    fields_clear(node_request_fields, request);
}
