#include "workers/dns/cache.h"

#include <uthash.h>

#include "base/alloc.h"
#include "base/clock.h"

struct dns_cache_entry {
    UT_hash_handle hh;
    uint64_t expiry;
    size_t bytes;
    struct dns_reply reply;
    uint8_t key[];
};

static struct dns_cache_entry *find(const struct dns_cache *cache, const struct dns_key *key)
{
    struct dns_cache_entry *entry;

    HASH_FIND(hh, cache->entries, key, dns_key_size(key), entry);
    return entry;
}

static void evict(struct dns_cache *cache, struct dns_cache_entry *entry)
{
    HASH_DEL(cache->entries, entry);
    cache->bytes -= entry->bytes;
    dns_reply_clear(&entry->reply);
    free(entry);
}

const struct dns_reply *dns_cache_find(struct dns_cache *cache, const struct dns_key *key,
                                       uint64_t now, uint32_t *ttl)
{
    struct dns_cache_entry *entry = find(cache, key);

    if (!entry)
        return NULL;
    if (entry->expiry <= now) {
        evict(cache, entry);
        return NULL;
    }
    *ttl = (entry->expiry - now) / NS_PER_SECOND;
    return &entry->reply;
}

void dns_cache_put(struct dns_cache *cache, const struct dns_key *key, struct dns_reply *reply,
                   uint64_t expiry)
{
    const size_t key_size = dns_key_size(key);
    struct dns_cache_entry *entry = xcalloc(1, sizeof(*entry) + key_size);

    entry->expiry = expiry;
    entry->bytes = sizeof(*entry) + key_size + reply->size + reply->record_count * sizeof(uint16_t);
    entry->reply = TAKE(*reply, (struct dns_reply){0});
    memcpy(entry->key, key, key_size);

    dns_cache_remove(cache, key);
    while (cache->entries && (HASH_COUNT(cache->entries) >= DNS_CACHE_ENTRIES ||
                              cache->bytes + entry->bytes > DNS_CACHE_BYTES))
        evict(cache, cache->entries);
    HASH_ADD_KEYPTR(hh, cache->entries, entry->key, key_size, entry);
    cache->bytes += entry->bytes;
}

void dns_cache_remove(struct dns_cache *cache, const struct dns_key *key)
{
    struct dns_cache_entry *entry = find(cache, key);

    if (entry)
        evict(cache, entry);
}

void dns_cache_clear(struct dns_cache *cache)
{
    while (cache->entries)
        evict(cache, cache->entries);
}
