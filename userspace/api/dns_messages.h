/*
 * What the daemon and its DNS worker say to each other. They are of one build, so there is no
 * version. Neither waits for the other, and each takes its messages in order: a ruling made before
 * a flush also arrives before it.
 */
#pragma once

#include <stdbool.h>

#include "abi.h"
#include "base/dns_name.h"
#include "base/message.h"
#include "base/resolv_conf.h"
#include "verdict.h"

#define DNS_RECORDS_MAX 1024
#define DNS_TARGETS_MAX 64
#define DNS_NEIGHBOURS_MAX 32
#define DNS_TTL_MAX 3600

/* For one sandbox: the lookups that may wait for an answer, and the questions for a ruling. */
#define DNS_LOOKUPS_MAX 16384
#define DNS_QUESTIONS_MAX 32

/* An order carries one or two pairs of listeners, UDP then TCP, and after two perhaps more of UDP.
 */
#define DNS_PAIRED_LISTENERS 4
#define DNS_LISTENERS_MAX (DNS_PAIRED_LISTENERS + DNS_TAGS6 - 1)

enum dns_message_type {
    /* From the daemon. The first three are a struct dns_order. */
    DNS_MESSAGE_OPEN,
    DNS_MESSAGE_FLUSH,
    DNS_MESSAGE_CLOSE,
    DNS_MESSAGE_RULING,

    /* From the worker. */
    DNS_MESSAGE_DONE, /* empty: once it is ready, and then for each order */
    DNS_MESSAGE_QUESTION,
};

struct dns_order {
    uint64_t sandbox;
    uint64_t follows_host; /* the sandbox's upstream servers can change */
};

enum dns_question_kind {
    DNS_QUESTION_ADMIT,       /* may this go upstream? */
    DNS_QUESTION_OVER_QUOTA,  /* the same, for one that can wait no longer or has no room to */
    DNS_QUESTION_RECONSIDER,  /* the same, for one that is held */
    DNS_QUESTION_READMIT,     /* the same, for one that was admitted and has waited since */
    DNS_QUESTION_MALFORMED,   /* only to be reported */
    DNS_QUESTION_NO_ANSWER,   /* the same: upstream is silent, or out of reach */
    DNS_QUESTION_ANSWER,      /* which of these addresses may the workload have? */
    DNS_QUESTION_LAST_ANSWER, /* the same, for one that can wait no longer */
};

struct dns_question {
    uint64_t sandbox;
    uint64_t lookup;
    uint16_t kind;
    uint16_t has_stray; /* in a message, the one address is `stray` */
    uint32_t ttl;
    uint16_t type;
    uint16_t merged; /* how many more lookups the ruling is for */
    uint16_t address_count;
    uint16_t target_count;

    /* What these point to follows the above in a message, each text ending in NUL. */
    const struct address *addresses;
    const struct address *stray; /* decoded: one that came under a name that is off the chain */
    const char *name;            /* empty if the query had none */
    const char *targets[DNS_TARGETS_MAX]; /* of CNAME and SRV records */
};

#define DNS_QUESTION_SIZE_MAX                                                                      \
    (offsetof(struct dns_question, addresses) + DNS_RECORDS_MAX * sizeof(struct address) +         \
     (size_t)(DNS_TARGETS_MAX + 1) * DNS_TEXT_SIZE)

static inline bool dns_question_has_answer(const struct dns_question *question)
{
    return question->kind == DNS_QUESTION_ANSWER || question->kind == DNS_QUESTION_LAST_ANSWER;
}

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

static inline void dns_address_set_remove(struct dns_address_set *set, size_t index)
{
    set->bits[index / 8] &= ~(1U << index % 8);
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
        DNS_OUTCOME_LATER, /* nothing was reported: ask again in a moment */
        DNS_OUTCOME_LOCAL, /* `neighbours` or `pointer` is the reply */
    } outcome;
    bool cacheable;
    bool flush; /* the sandbox's cached answers no longer hold */
    struct dns_servers servers;
    struct dns_neighbours neighbours; /* if there are any, the answer in place of upstream's */
    char pointer[NAME_SIZE];          /* for a reverse lookup */
    struct dns_address_set dropped;
};

/* Writes the payload to `out`, which has room for DNS_QUESTION_SIZE_MAX. Returns its size. */
size_t dns_question_encode(const struct dns_question *question, void *out);

/* `payload` may be hostile, and the question points into it. Returns 0 or -EBADMSG. */
int dns_question_decode(const void *payload, size_t size, struct dns_question *question);
