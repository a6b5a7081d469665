/* The vocabulary of a decision. The numbers are stored in pinned maps: append, never renumber. */
#pragma once

enum verdict {
    VERDICT_DENY,
    VERDICT_ALLOW,
    VERDICT_AUDIT, /* passed, and enforce mode would have denied it */
};

enum layer {
    LAYER_DNS,
    LAYER_CONNECT,
    LAYER_PACKET,
    LAYER_TC,
};

/* docs/events.md describes each one under the name that reason_name() gives it. */
enum reason {
    REASON_RULE,             /* a rule allows it */
    REASON_NO_RULE,          /* no rule allows it */
    REASON_DENY_RULE,        /* a deny rule matches */
    REASON_PRIVATE,          /* a private address that no rule opens */
    REASON_METADATA,         /* a link-local or cloud metadata address that no rule opens */
    REASON_FOREIGN_LISTENER, /* a local listener that is not the sandbox's own */
    REASON_EXPIRED_ADDRESS,  /* learned from a lookup, but unused for too long */
    REASON_RAW_SOCKET,       /* only a name rule matches, and those admit no raw socket */
    REASON_DNS_BYPASS,       /* port 53, by a way that cannot be turned to the resolver */
    REASON_SOURCE_ROUTE,     /* an IP source route or an IPv6 routing header */
    REASON_MALFORMED,        /* a packet or query that cannot be parsed */
    REASON_NO_RESOURCES,     /* a full map or quota, or no memory */
    REASON_FORGED_SOURCE,    /* a source address that is not local: errors would be sent there */
    REASON_WRONG_NAME,       /* the name on the wire is not one that opened this address */
    REASON_NO_NAME,          /* the rule needs a name on the wire, and none can be read */
    REASON_INBOUND,          /* a peer that the policy's `inbound` leaves out */
    REASON_RAW_FRAME,        /* a frame that no IP socket sent */
    REASON_COUNT,
};

/* Room for reasons in the pinned counters. */
#define REASON_SLOTS 32

/* What the rules say about a span of ports. */
enum action {
    ACTION_NONE,
    ACTION_ALLOW,
    ACTION_DENY,
};

/* The ways in which a client can name its server. A set with none of them means no check. */
enum form {
    FORM_TLS = 1 << 0,
    FORM_HTTP = 1 << 1,
};

enum guard {
    GUARD_NONE,
    GUARD_PRIVATE,
    GUARD_METADATA,
};

#define DNS_PORT 53

/* A name in lower case with no trailing dot has at most 253 characters. */
#define NAME_SIZE 256
