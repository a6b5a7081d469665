/*
 * What the daemon and its DNS worker say to each other. They are one binary, so there is no
 * version.
 *
 * The daemon gives orders on one socket and waits for each result. The worker asks questions on
 * another and never waits, so neither can deadlock the other.
 */
#pragma once

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <stdbool.h>
#include <stdint.h>

#include "address.h"

#define DNS_ORDERS_FD 3
#define DNS_QUESTIONS_FD 4

#define DNS_SERVERS_MAX 3
#define DNS_RECORDS_MAX 1024
#define DNS_TARGETS_MAX 64
#define DNS_NEIGHBOURS_MAX 32
#define DNS_TTL_MAX 3600

/* Its result is an int: 0 or a negative errno. The worker sends one unasked when it is ready. */
struct dns_order {
    enum dns_order_kind {
        DNS_ORDER_OPEN, /* carries the listeners, in the order of enum dns_listener */
        DNS_ORDER_FLUSH,
        DNS_ORDER_CLOSE,
    } kind;
    uint32_t follows_host; /* the sandbox's upstream servers can change */
    uint64_t sandbox;
};

enum dns_question_kind {
    DNS_QUESTION_ADMIT,      /* may this go upstream? */
    DNS_QUESTION_OVER_QUOTA, /* the same, from a sandbox that has too many lookups in flight */
    DNS_QUESTION_RECONSIDER, /* the same, for one that is held */
    DNS_QUESTION_MALFORMED,  /* only to be reported */
    DNS_QUESTION_ANSWER,     /* which of these addresses may the workload have? */
};

struct dns_question {
    uint64_t sandbox;
    uint64_t lookup;
    enum dns_question_kind kind;
    uint32_t ttl;
    uint16_t type;
    uint16_t address_count;
    uint16_t target_count;
    const char *name; /* empty if the query had none */
    const struct address *addresses;
    const char *targets[DNS_TARGETS_MAX]; /* of CNAME and SRV records */
};

struct dns_servers {
    uint32_t count;
    struct destination list[DNS_SERVERS_MAX];
};

/* The addresses, of both families, of a name that the daemon knows itself. */
struct dns_neighbours {
    uint32_t count;
    struct address list[DNS_NEIGHBOURS_MAX];
};

/* One bit for each address of an answer, in order. */
struct dns_address_set {
    uint8_t bits[DNS_RECORDS_MAX / 8];
};

static inline void dns_address_set_add(struct dns_address_set *set, size_t index)
{
    set->bits[index / 8] |= 1U << index % 8;
}

static inline bool dns_address_set_has(const struct dns_address_set *set, size_t index)
{
    return set->bits[index / 8] & 1U << index % 8;
}

/* The daemon's reply to a question. */
struct dns_ruling {
    uint64_t lookup;
    enum dns_outcome {
        DNS_OUTCOME_FAIL,     /* SERVFAIL */
        DNS_OUTCOME_DENY,     /* NXDOMAIN */
        DNS_OUTCOME_WITHHOLD, /* NODATA */
        DNS_OUTCOME_PROCEED,
        DNS_OUTCOME_HOLD,  /* no reply yet: ask again at the next flush */
        DNS_OUTCOME_LATER, /* ask again in a moment */
    } outcome;
    bool cacheable;
    bool flush; /* the sandbox's cached answers no longer hold */
    struct dns_servers servers;
    struct dns_neighbours neighbours; /* if there are any, the answer in place of upstream's */
    struct dns_address_set dropped;
};

/*
 * Sends what was written to either end of the questions' socket. The event loop takes over only
 * while the socket is full, since its way costs three more system calls a message.
 */
void dns_protocol_flush(struct bufferevent *end);

void dns_question_write(const struct dns_question *question, struct evbuffer *out);

/*
 * Decodes the first question in `in`, which may be hostile. The question points into `*storage`,
 * which the caller frees. Returns -EAGAIN if it is not all there yet, or -EBADMSG.
 */
int dns_question_read(struct evbuffer *in, struct dns_question *question, char **storage);
