/*
 * What a sandbox's relay asks of the kernel programs, as socket options of its own level. Only the
 * relay's cgroup has their hooks, and each answer is about that one sandbox.
 */
#pragma once

#include "abi.h"

/* The relay starts with these: the daemon's way in, and then the workload's over IPv4 and IPv6. */
#define RELAY_CONTROL_FD 3
#define RELAY_LISTENER_FD 4
#define RELAY_LISTENERS 2

/* Its user and group: one for each slot, in a range that systemd leaves unused. */
#define RELAY_FIRST_ID 0x70e60000U

/* In a slot, for a relay that is needed and does not listen: connections to it are refused. */
#define RELAY_CLOSED_PORT 1

#define SOL_RELAY 0x6567

/* For getsockopt(), whose option is RELAY_ORIGIN_OPTION(). A connection's origin is told once. */
#define RELAY_ORIGIN_OPTION(is_ipv6, port) ((is_ipv6) << 16 | (port))

/* Also for getsockopt(): the answer to the last query that failed. It is a __u32, and needs the
 * room of an origin. */
#define RELAY_ANSWER_OPTION (1 << 17)

/*
 * For setsockopt(), with a struct relay_query. It can return nothing, so it succeeds if the answer
 * is the one that the query expects, and otherwise fails with EPERM.
 */
enum relay_option {
    RELAY_JUDGE = 1, /* the destination and the name, and then what the relay's own policy adds */
    RELAY_CHARGE,    /* only the latter */
    RELAY_LEND,      /* gives this socket the client's process and, for a proxy, its destination */
};

enum relay_counting {
    COUNT_NOTHING,
    COUNT_DENIAL,
    COUNT_ANY,
};

struct relay_query {
    struct cap caps[MAX_CAPS];
    __u64 zone;
    __u32 bytes; /* to charge to `caps` */

    /* What the relay's verdict rests on. See ANSWER_STALE. */
    __u32 generation;
    __u8 is_host;

    __u8 reason;  /* that verdict */
    __u8 is_firm; /* it holds in audit mode too */
    __u8 counting;
    __u8 form;
    __u8 names_later; /* the client has yet to send its first bytes */
    __u8 is_proxied;
    __u8 is_inspected; /* by the relay's own policy */
    struct destination to;
    struct process process;
    struct name_key name; /* empty for none */
    __u32 name_length;
    __u32 expected;
};

/* The bits of an answer, beside an enum reason. */
enum relay_answer {
    ANSWER_REASON = REASON_SLOTS - 1,
    ANSWER_AUDITED = 1 << 5,
    ANSWER_OF_SITE = 1 << 6, /* the reason is the destination's or the name's */
    ANSWER_INSPECTED = 1 << 7,
    ANSWER_IS_HOST = 1 << 8,
    ANSWER_STALE = 1 << 9,   /* for an inspected name: nothing was decided, charged or counted */
    ANSWER_SHARED = 1 << 10, /* some name of the address is inspected on this port */
};
