/* One event, before it becomes a line of JSON. docs/events.md describes the fields. */
#pragma once

#include <event2/buffer.h>
#include <stdint.h>

#include "address.h"
#include "base/strings.h"
#include "traffic_sum.h"
#include "verdict.h"

#define REQUEST_ID_SIZE 13

enum record_type {
    RECORD_DECISION,
    RECORD_ATTACH,
    RECORD_RELOAD,
    RECORD_DETACH,
    RECORD_LOST,
    RECORD_GAP,
    RECORD_GRANT,
    RECORD_REVOKE,
    RECORD_APPROVAL,
    RECORD_EXPIRY,
    RECORD_LOCKDOWN,
    RECORD_UNLOCK,
    RECORD_TRAFFIC,
};

/* Who asked for a change. */
struct actor {
    uint32_t uid, pid;
    char *comm, *user, *sudo_user, *kubernetes_user; /* any text may be NULL */
    char *name, *note;                               /* only the caller's word */
};

void actor_clear(struct actor *actor);

struct totals {
    uint64_t allowed, denied, incidental, audited, lost;
    struct traffic_sum traffic;
};

/* What only a change has. A NULL is left out. */
struct change {
    const struct actor *by;
    const char *target, *mode;
    const char *previous_policy, *policy_text, *policy_file;
    const char *grant, *expired;
    const char *started, *why;
    const bool *approved, *enforced;
    const uint64_t *expires_in, *lease, *gap_ms;
    const struct totals *totals;
};

/* Borrows all that it points to. A NULL or zero field is left out. Text may hold any bytes. */
struct record {
    enum record_type type;
    uint32_t member_uid;
    uint64_t time;      /* CLOCK_REALTIME, in nanoseconds; 0 means now */
    uint64_t last_time; /* of the last attempt, written only when `count` is above 1 */

    const char *sandbox;
    const char *sandbox_id;
    const struct labels *labels, *workload_labels; /* the first win */
    const char *container, *container_name, *pod, *pod_namespace;
    const char *policy; /* the digest */

    /* These four apply to RECORD_DECISION alone. */
    enum verdict verdict;
    enum reason reason;
    enum layer layer;
    bool beyond_ceiling;

    const struct address *address;
    uint16_t port;
    uint8_t protocol;
    bool is_inbound; /* of traffic: the address called in, and the port is the sandbox's own */
    const struct address *source_address;
    uint16_t source_port;
    const char *name;
    const char *socket;     /* a Unix socket's path or @NAME, or the name of a socket family */
    const char *query_type; /* of a lookup: "A", "TXT" */
    char request_id[REQUEST_ID_SIZE];
    const char *rule; /* "file:line" */

    const char *suggestion, *obstacle, *obstacle_rule;

    uint32_t pid;
    uint32_t uid; /* written only beside a pid */
    const char *comm;
    const char *exe;

    uint64_t count;
    const char *incidental; /* why a denial is no sign of a missing rule */
    enum form form;         /* in which `name` came on the wire, if it did */
    const struct strings *other_names;

    /* Of the relay. The two counts are in a decision with a method, even when zero. */
    const char *method, *url, *location;
    uint32_t status;
    bool is_inspected; /* a request rule or an `inspect` covers the name and port */
    bool is_write;     /* `read` would not match the request: a GET with a body, for example */
    bool has_override; /* it tells the server to use another method than its own */
    uint64_t sent_bytes, received_bytes;
    const char *body_sha256; /* of a request that waits, and `body_bytes` is written with it */
    uint64_t body_bytes;
    const char *verb, *tool;    /* of a request that a rule reads as git, GraphQL or MCP */
    const char *refs, *secrets; /* lists, with spaces between */
    const char *detail;         /* the cause, where the reason does not tell it */

    const struct traffic_sum *traffic; /* of RECORD_TRAFFIC: what is new */

    struct change change;
};

const char *reason_name(enum reason reason);
const char *layer_name(enum layer layer);

/* How a line of any schema starts, and one of ours. The sequence number follows. */
#define RECORD_OPENING "{\"schema\":"
#define RECORD_SCHEMA "1"
#define RECORD_PREFIX RECORD_OPENING RECORD_SCHEMA ",\"seq\":"
/* The `why` of a `lost` line that a filtered stream has in place of deleted events. */
#define RECORD_WHY_DELETED "deleted"

/*
 * Whether the first member `key` in a line has this plain text, without parsing the line. Use it
 * only for a key that the line is sure to have before its labels, whose keys may be any.
 */
bool record_line_has(const char *line, const char *key, const char *text);

/* Appends the record as one line of JSON, in ASCII. */
void record_format(const struct record *record, uint64_t seq, const char *host,
                   struct evbuffer *out);
