/* One sandbox's finished replies. Times are nanoseconds of any one clock. */
#pragma once

#include "workers/dns/query.h"

#define DNS_CACHE_ENTRIES 1024
#define DNS_CACHE_BYTES ((size_t)512 * 1024)

/* All zeros is an empty cache, which holds no memory. */
struct dns_cache {
    struct dns_cache_entry *entries; /* oldest first */
    size_t bytes;
};

/* Returns NULL, or a reply that is good until the cache next changes, and its remaining TTL. */
const struct dns_reply *dns_cache_find(struct dns_cache *cache, const struct dns_key *key,
                                       uint64_t now, uint32_t *ttl);

/* Takes what `reply` holds. Evicts the oldest entries to stay within the limits. */
void dns_cache_put(struct dns_cache *cache, const struct dns_key *key, struct dns_reply *reply,
                   uint64_t expiry);
void dns_cache_remove(struct dns_cache *cache, const struct dns_key *key);
void dns_cache_clear(struct dns_cache *cache);
