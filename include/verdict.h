/* The vocabulary of a decision. The numbers are stored in pinned maps: append, never renumber. */
#pragma once

#include <linux/types.h>

enum verdict {
    VERDICT_DENY,
    VERDICT_ALLOW,
    VERDICT_AUDIT, /* passed, and enforce mode would have denied it */
    VERDICT_ASK,
};

enum layer {
    LAYER_DNS,
    LAYER_CONNECT,
    LAYER_PACKET,
    LAYER_TC,
    LAYER_HTTP, /* the relay */
};

/* docs/events.md describes each one under the name that reason_name() gives it. */
enum reason {
    REASON_OK,               /* a rule allows it */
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
    REASON_INBOUND,          /* a peer that called in: refused, or with VERDICT_ALLOW a new one */
    REASON_RAW_FRAME,        /* a frame that no IP socket sent */
    REASON_LOCKDOWN,
    REASON_LEASE_ENDED,
    REASON_UPLOAD_CAP,    /* it would take a rule's `upload` past its size */
    REASON_ZONE,          /* the sandbox has entered another zone */
    REASON_ASK,           /* an `ask` rule matches, and no one has approved it */
    REASON_UNIX_SOCKET,   /* a Unix socket that the sandbox did not make */
    REASON_SOCKET_FAMILY, /* a socket of a family that leaves the machine without IP */
    REASON_WRONG_OWNER,   /* an answer has an address only under a name that was not asked for */
    REASON_NO_ANSWER,     /* with VERDICT_ALLOW: no upstream server has answered a lookup */
    REASON_NO_ROUTE,      /* a lookup from a namespace that could reach no name server by itself */
    REASON_NOT_RELAYED,   /* a way to an inspected name that does not lead through the relay */
    REASON_BAD_CERTIFICATE,     /* the server's does not verify */
    REASON_UNTRUSTED_AUTHORITY, /* the client does not trust the sandbox's */
    REASON_FOREIGN_CREDENTIAL,  /* a request to a secret's host carries someone else's key */
    REASON_NO_SECRET,           /* the source of a secret that a request needs has failed */
    REASON_COUNT,
};

/* Room for reasons in the pinned counters. */
#define REASON_SLOTS 32

/* What the rules say about a span of ports. */
enum action {
    ACTION_NONE,
    ACTION_ALLOW,
    ACTION_DENY,
    ACTION_ASK,
};

/* The ways in which a client can name its server. */
enum form {
    FORM_ANY, /* it need not */
    FORM_TLS,
    FORM_HTTP,
    FORM_COUNT,
};

#define FOREVER (~0ULL)
#define MAX_CAPS 4

/* Where rules of two zones overlap. No sandbox is ever in it. */
#define ZONE_CONFLICT (~0ULL)

struct cap {
    __u64 meter; /* a hash of the rule's destination and ports, so that it outlasts a reload */
    __u64 limit;
};

/* On what conditions a port is allowed. */
struct conditions {
    /* For each form, on the boot-time clock: 0 is never. None is earlier than FORM_ANY's. */
    __u64 until_ns[FORM_COUNT];
    __u64 zone;                /* a hash of its name, or 0 */
    struct cap caps[MAX_CAPS]; /* sorted by meter; the unused ones come last, and are zero */
};

enum address_class {
    ADDRESS_PUBLIC,
    ADDRESS_PRIVATE,
    ADDRESS_METADATA,
};

#define DNS_PORT 53
#define HTTP_PORT 80
#define HTTPS_PORT 443
#define HTTPS_ALT_PORT 8443

/* The TCP ports on which a name rule checks the name unless it says otherwise. */
static inline __attribute__((always_inline)) int port_shows_name(__u16 port)
{
    return port == HTTP_PORT || port == HTTPS_PORT || port == HTTPS_ALT_PORT;
}

/* A name in lower case with no trailing dot has at most 253 characters. */
#define NAME_SIZE 256
