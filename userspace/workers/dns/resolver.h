/*
 * In the worker, one sandbox's lookups: from the cache, or by the daemon's leave from upstream.
 *
 * The daemon admits each lookup by itself. Of equal ones that it admitted, the first leads: it
 * alone goes upstream and shows the daemon the answer, and the others follow it and get its reply.
 */
#pragma once

#include <netinet/in.h>

#include "workers/dns/cache.h"
#include "workers/dns/exchange.h"
#include "workers/dns/quota.h"

/* What all resolvers share: the way to the daemon, and the lookups that await its rulings. */
struct dns_hub {
    struct event_base *loop;
    uint64_t turns; /* of the loop */
    struct message_channel *daemon;
    struct dns_lookup *asked; /* by id */
    uint64_t last_id;
};

/* Where a reply goes. */
struct dns_client {
    /* Called once for each query. `query` is NULL if the message deserves no reply. */
    void (*reply)(const struct dns_client *client, const struct dns_query *query,
                  const struct dns_reply *reply, uint32_t ttl);
    void *transport;
    struct sockaddr_in6 peer; /* of a datagram; large enough for either family */
    socklen_t peer_size;
    struct address local; /* where it was sent, if the listener has many addresses; else zero */
};

struct dns_resolver {
    struct dns_hub *hub;
    uint64_t sandbox;
    bool follows_host;

    /* The sandbox has its share of the daemon's attention, so more queries should wait. */
    bool is_busy;
    void (*on_busy_change)(void *context);
    void *context;

    struct dns_share share;
    struct dns_quota quota;
    struct dns_upstreams upstreams;
    uint64_t upstreams_checked;
    struct dns_cache cache;
    uint64_t epoch; /* counts flushes, so that a lookup from before one is not cached after it */

    /* Each lookup is in one of these lists, or among a leader's followers. */
    struct dns_lookup *active;    /* with the daemon, upstream, or in line for upstream */
    struct dns_lookup *asking;    /* in line for the daemon */
    struct dns_lookup *retrying;  /* the same, behind all of those */
    struct dns_lookup *held;      /* until the next flush */
    struct dns_lookup *postponed; /* until `retry_timer` */
    struct event *retry_timer;

    struct dns_lookup *leaders; /* by key */
    uint32_t lookup_count, held_count;
    uint32_t load; /* the weight of the questions that the daemon has */
};

void dns_resolver_submit(struct dns_resolver *resolver, const struct dns_client *client,
                         const uint8_t *message, size_t size);

/* Forgets cached answers, and asks the daemon again about each lookup that it has held. */
void dns_resolver_flush(struct dns_resolver *resolver);

/* Calls no client. */
void dns_resolver_clear(struct dns_resolver *resolver);

void dns_hub_deliver(struct dns_hub *hub, const struct dns_ruling *ruling);
