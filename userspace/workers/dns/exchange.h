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

/* Takes what `answer` holds. It is NULL when no server gave one. The exchange is already freed. */
typedef void dns_exchange_done(void *context, struct dns_answer *answer);

/* Borrows `upstreams` and `key`. Returns NULL, and calls nothing, if no server can be asked. */
struct dns_exchange *dns_exchange_start(struct dns_share *share, struct dns_upstreams *upstreams,
                                        const struct dns_key *key, dns_exchange_done *done,
                                        void *context);
void dns_exchange_cancel(struct dns_exchange *exchange);
