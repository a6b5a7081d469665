/* One fresh query to the upstream servers: retries, failover and the fall back to TCP. */
#pragma once

#include <event2/bufferevent.h>

#include "workers/dns/answer.h"
#include "workers/dns/share.h"

struct dns_upstreams {
    struct dns_servers servers;
    uint64_t shunned_until[DNS_SERVERS_MAX]; /* CLOCK_BOOTTIME; until then it is tried last */
};

struct dns_exchange;

struct dns_exchange_handler {
    /* Takes what `answer` holds. It is NULL when no server gave one. The exchange is already freed.
     */
    void (*done)(void *context, struct dns_answer *answer);

    /* At most once: an answer is overdue, or no server can be reached. */
    void (*unanswered)(void *context);

    /* Whether other lookups wait for its place. */
    bool (*is_in_the_way)(void *context);
};

/* Borrows all but `context`. Returns NULL, and calls nothing, if no server can be asked. */
struct dns_exchange *dns_exchange_start(struct dns_share *share, struct dns_upstreams *upstreams,
                                        const struct dns_key *key,
                                        const struct dns_exchange_handler *handler, void *context);
void dns_exchange_cancel(struct dns_exchange *exchange);
