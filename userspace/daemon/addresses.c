/*
 * The quota is for pairs that nothing needs. One that an open connection relies on does not count,
 * and one that a workload has just been told of is spared until it has had time to connect.
 *
 * The worker hands out cached answers without a word to the daemon. So an eviction starts with a
 * flush of that cache, and FRESH_NS later takes only pairs that were learned before the flush.
 */
#include "daemon/addresses.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "daemon/relay/relay.h"

#define FRESH_NS (3 * NS_PER_SECOND)
/* How far fresh answers may pass the quota. Then lookups wait. */
#define MAX_FRESH 32768
/* How many pairs in use are free of the quota. */
#define MAX_IN_USE 65536
/* Finding the addresses in use is slow, so one eviction frees this share of the quota. */
#define EVICTED_SHARE 8
/* An address with more names gives up its old ones however busy it is. */
#define MANY_NAMES 64

static size_t quota;

struct eviction {
    uint64_t flushed_ns;
    uint64_t listed_ns; /* a connection may have been opened since */
};

struct candidate {
    struct learned_pair *pair;
    uint64_t used_ns, learned_ns;
    bool goes_last;
};

void addresses_set_quota(size_t pairs)
{
    quota = pairs;
}

uint64_t addresses_expiry(const struct sandbox *sandbox, const struct address *address)
{
    const struct learned_times times = learned_times(&sandbox->generation.learned, address);

    return MAX(times.expires_ns, times.used_ns + sandbox->slot.pinned->address_floor_ns);
}

/* A connection that gave no name passes by the union of the address's classes, so each stays. */
static void mark_every_class(const struct learned_address *entry)
{
    for (size_t i = 0; i < entry->use_count; i++) {
        struct learned_pair *pair = entry->pairs;

        while (pair->ports != entry->uses[i].class)
            pair = pair->next;
        pair->is_in_use = true;
    }
}

/* Marks the pairs that open connections rely on, and counts their addresses as used now. */
static int note_connections(struct sandbox *sandbox)
{
    CLEANUP(socket_list_clear) struct socket_list sockets = {0};
    struct learned *learned = &sandbox->generation.learned;
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);
    const int result = sandbox->backend->ops->list(sandbox->backend, now, &sockets);

    for (struct learned_pair *pair = learned->pairs; pair; pair = pair->hh.next)
        pair->is_in_use = pair->in_hosts;
    for (size_t i = 0; i < sockets.count; i++, task_yield()) {
        const struct conn_state *conn = &sockets.items[i].state.conn;
        const struct destination to = connections_destination(&sockets.items[i]);
        const struct learned_address *entry = learned_find(learned, &to.address);
        struct learned_pair *named = learned_find_pair(learned, &to.address, conn->name);

        if (!entry || !conn->admitted)
            continue;
        learned_renew(learned, entry, (struct learned_times){.used_ns = now});
        if (named)
            named->is_in_use = true;
        else
            mark_every_class(entry);
    }
    return result;
}

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;

    if (a->goes_last != b->goes_last)
        return a->goes_last - b->goes_last;
    if (a->used_ns != b->used_ns)
        return a->used_ns < b->used_ns ? -1 : 1;
    return (a->learned_ns > b->learned_ns) - (a->learned_ns < b->learned_ns);
}

static size_t idle_pairs(const struct sandbox *sandbox)
{
    const size_t count = HASH_COUNT(sandbox->generation.learned.pairs);

    return count - MIN(count, MIN(sandbox->aging.in_use, MAX_IN_USE));
}

/* To evict such a pair opens a port, to clients that may have cached its address. */
static bool withholds_port(const struct learned_pair *pair)
{
    const struct portmap *ports = &pair->ports->ports;

    for (size_t i = 0; i < ports->count; i++)
        if (ports->spans[i].action != ACTION_ALLOW)
            return true;
    return false;
}

/* Least recently used first. */
static struct candidate *list_candidates(struct sandbox *sandbox, struct eviction round,
                                         size_t *count)
{
    const struct learned *learned = &sandbox->generation.learned;
    struct candidate *candidates = NULL;
    size_t in_use = 0;

    for (struct learned_pair *pair = learned->pairs; pair; pair = pair->hh.next, task_yield()) {
        in_use += pair->is_in_use;
        if (pair->is_in_use || pair->learned_ns >= round.flushed_ns)
            continue;

        const struct learned_times times = learned_times(learned, &pair->key.address);
        const bool goes_last = times.expires_ns > round.listed_ns && withholds_port(pair);

        if (times.used_ns < round.listed_ns || pair->entry->pair_count > 1)
            APPEND(candidates, *count,
                   (struct candidate){pair, times.used_ns, pair->learned_ns, goes_last});
    }
    sandbox->aging.in_use = in_use;
    if (*count)
        OFF_LOOP(qsort(candidates, *count, sizeof(*candidates), compare_candidates));

    /* Or a burst of fresh answers, which are no candidates yet, would push these out too. */
    for (size_t spared = 0; spared < quota / 2 && *count && candidates[*count - 1].goes_last;
         spared++)
        --*count;
    return candidates;
}

static void start_eviction(struct sandbox *sandbox)
{
    if (sandbox->aging.flushed_ns || idle_pairs(sandbox) <= quota || !sandbox->lookups)
        return;
    lookups_forget(sandbox->lookups);
    sandbox->aging.flushed_ns = clock_ns(CLOCK_BOOTTIME);
    timer_start(&sandbox->aging.eviction, FRESH_NS);
}

static void remove_idle(struct sandbox *sandbox, struct eviction round)
{
    struct learned *learned = &sandbox->generation.learned;
    size_t count = 0;
    AUTO_FREE struct candidate *candidates = list_candidates(sandbox, round, &count);

    for (size_t i = 0; i < count && idle_pairs(sandbox) > quota - quota / EVICTED_SHARE; i++) {
        struct learned_pair *pair = candidates[i].pair;

        /* Unless it has just been used, or the address has names to spare. */
        if (pair->entry->pair_count > MANY_NAMES ||
            learned_times(learned, &pair->key.address).used_ns == candidates[i].used_ns)
            learned_remove(learned, pair);
        task_yield();
    }
}

static void evict(struct sandbox *sandbox)
{
    const struct eviction round = {sandbox->aging.flushed_ns, clock_ns(CLOCK_BOOTTIME)};

    if (round.listed_ns < round.flushed_ns + FRESH_NS) {
        timer_start(&sandbox->aging.eviction, round.flushed_ns + FRESH_NS - round.listed_ns);
        return;
    }
    if (round.flushed_ns && note_connections(sandbox) == 0 && sandbox->lookups) {
        lookups_pause(sandbox->lookups);
        remove_idle(sandbox, round);
        lookups_resume(sandbox->lookups);
    }
    sandbox->aging.flushed_ns = 0;
    sandbox->aging.is_full = false;
    start_eviction(sandbox);
}

static bool needs_renewal(const struct sandbox *sandbox, const struct address *address)
{
    const uint64_t expiry = addresses_expiry(sandbox, address);

    return expiry > clock_ns(CLOCK_BOOTTIME) && expiry != FOREVER;
}

static void renew(struct sandbox *sandbox)
{
    const struct learned_address *entry = sandbox->generation.learned.addresses;

    note_connections(sandbox);
    while (entry && !needs_renewal(sandbox, &entry->address)) {
        task_yield();
        entry = entry->hh.next;
    }
    if (entry)
        addresses_keep_renewed(sandbox);
}

static void on_renewal(void *sandbox)
{
    sandbox_defer(sandbox, renew);
}

static void on_eviction(void *sandbox)
{
    sandbox_defer(sandbox, evict);
}

void addresses_keep_renewed(struct sandbox *sandbox)
{
    struct address_aging *aging = &sandbox->aging;

    aging->renewal.run = on_renewal;
    aging->eviction.run = on_eviction;
    aging->renewal.context = aging->eviction.context = sandbox;
    if (sandbox->generation.learned.addresses)
        timer_start(&aging->renewal, sandbox->slot.pinned->address_floor_ns / 2);
}

void addresses_stop(struct sandbox *sandbox)
{
    timer_stop(&sandbox->aging.renewal);
    timer_stop(&sandbox->aging.eviction);
}

/* A cached copy of the answer can be handed out until its TTL ends, so the floor comes on top. */
struct learned_times addresses_times(const struct slot *slot, uint32_t ttl)
{
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);

    return (struct learned_times){now + ttl * NS_PER_SECOND + slot->pinned->address_floor_ns, now,
                                  now};
}

int addresses_learn(struct sandbox *sandbox, struct learned_names names,
                    const struct address *address, uint32_t ttl)
{
    const struct learned_times times = addresses_times(&sandbox->slot, ttl);
    int result = -EAGAIN;

    /* A command has revoked a grant by itself, and the kernel no longer reads this generation. */
    if (sandbox->slot.pinned->active.word != sandbox->generation.active.word)
        sandbox_wake_controls(sandbox);
    else if (idle_pairs(sandbox) < quota + MAX_FRESH)
        result =
            generation_learn_names(&sandbox->slot, &sandbox->generation, names, address, times);
    else if (sandbox->aging.in_use > MAX_IN_USE)
        result = -ENOSPC;
    else if (!TAKE(sandbox->aging.is_full, true))
        sandbox->aging.flushed_ns = 0; /* a later flush, after which all of them are old */
    addresses_keep_renewed(sandbox);
    start_eviction(sandbox);
    relay_look_for_mesh(sandbox);
    return result;
}

void addresses_close(struct sandbox *held, const struct address *address,
                     bool (*keep)(const char *name, void *context), void *context)
{
    if (!learned_find(&held->generation.learned, address))
        return;

    CLEANUP(sandbox_unlockp) struct sandbox *sandbox = sandbox_lock(held);
    const struct learned_address *entry =
        sandbox ? learned_find(&sandbox->generation.learned, address) : NULL;
    bool has_dropped = false;

    if (!entry)
        return;
    if (sandbox->lookups)
        lookups_pause(sandbox->lookups);
    for (struct learned_pair *next = entry->pairs; next;) {
        struct learned_pair *pair = TAKE(next, next->next);

        if (pair->in_hosts || keep(pair->name->text, context))
            continue;
        learned_remove(&sandbox->generation.learned, pair);
        has_dropped = true;
    }
    if (sandbox->lookups && has_dropped)
        lookups_forget(sandbox->lookups);
    if (sandbox->lookups)
        lookups_resume(sandbox->lookups);
}
