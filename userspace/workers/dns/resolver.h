/* In the worker, one sandbox's lookups: from the cache, or by the daemon's leave from upstream. */
#pragma once

#include <event2/bufferevent.h>
#include <netinet/in.h>

#include "workers/dns/cache.h"
#include "workers/dns/exchange.h"

/* What all resolvers share: the way to the daemon, and the lookups that await its rulings. */
struct dns_hub {
    struct event_base *loop;
    struct bufferevent *daemon;
    struct dns_lookup *lookups; /* by id */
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
};

struct dns_resolver {
    struct dns_hub *hub;
    uint64_t sandbox;
    bool follows_host;

    /* Called when dns_resolver_is_busy() changes. */
    void (*on_busy_change)(void *context);
    void *context;

    struct dns_upstreams upstreams;
    uint64_t upstreams_checked;
    struct dns_cache cache;
    uint64_t epoch; /* counts flushes, so that a lookup from before one is not cached after it */
    struct dns_lookup *lookups;
    size_t lookup_count;
    size_t question_count; /* lookups that wait for the daemon */
};

void dns_resolver_submit(struct dns_resolver *resolver, const struct dns_client *client,
                         const uint8_t *message, size_t size);

/* Whether the sandbox has its share of the daemon's attention, so that more queries should wait. */
bool dns_resolver_is_busy(const struct dns_resolver *resolver);

/* Lets the lookups of a transport that is going away finish with no reply. */
void dns_resolver_abandon(struct dns_resolver *resolver, const void *transport);

void dns_resolver_flush(struct dns_resolver *resolver);

/* Asks the daemon again about each lookup that it has held. */
void dns_resolver_reconsider(struct dns_resolver *resolver);
void dns_resolver_clear(struct dns_resolver *resolver);

void dns_hub_deliver(struct dns_hub *hub, const struct dns_ruling *ruling);
