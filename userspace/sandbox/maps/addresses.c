#include "sandbox/maps/addresses.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "sandbox/enforcement/connections.h"

/* Finding the addresses in use is slow, so one eviction frees this share of the quota. */
#define EVICTED_SHARE 8

struct candidate {
    struct learned_address *entry;
    const struct admitted_name *name;
    uint64_t used_ns, learned_ns;
};

uint64_t addresses_expiry(const struct sandbox *sandbox, const struct learned_address *entry)
{
    const struct learned_times times = learned_times(&sandbox->learned, entry);

    return MAX(times.expires_ns, times.used_ns + sandbox->all->limits.address_floor_ns);
}

/* Marks the addresses of open connections as used at `now`. */
static int renew_connected(struct sandbox *sandbox, uint64_t now)
{
    CLEANUP(socket_list_clear) struct socket_list sockets = {0};
    const int result = connections_list(sandbox, &sockets);

    for (size_t i = 0; i < sockets.count; i++) {
        const struct destination asked = connections_destination(&sockets.items[i]);
        const struct learned_address *entry = learned_find(&sandbox->learned, &asked.address);

        if (entry && sockets.items[i].state.claim.admitted)
            learned_renew(&sandbox->learned, entry, (struct learned_times){.used_ns = now});
    }
    return result;
}

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;

    if (a->used_ns != b->used_ns)
        return a->used_ns < b->used_ns ? -1 : 1;
    return (a->learned_ns > b->learned_ns) - (a->learned_ns < b->learned_ns);
}

/* Drops the pairs that have gone unused the longest. An address in use keeps at least one name. */
static void make_room(struct sandbox *sandbox)
{
    struct learned *learned = &sandbox->learned;
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);
    const size_t quota = sandbox->all->limits.address_quota;
    AUTO_FREE struct candidate *candidates = xcalloc(learned->pair_count, sizeof(*candidates));
    size_t count = 0;

    if (renew_connected(sandbox, now) < 0)
        return;
    for (struct learned_address *entry = learned->addresses; entry; entry = entry->hh.next) {
        const uint64_t used = learned_times(learned, entry).used_ns;

        for (size_t i = 0; i < entry->pair_count; i++)
            candidates[count++] =
                (struct candidate){entry, entry->pairs[i].name, used, entry->pairs[i].learned_ns};
    }
    qsort(candidates, count, sizeof(*candidates), compare_candidates);

    for (size_t i = 0; i < count && learned->pair_count >= quota - quota / EVICTED_SHARE; i++) {
        const struct candidate *oldest = &candidates[i];

        if (oldest->used_ns < now || oldest->entry->pair_count > 1)
            learned_remove(learned, oldest->entry,
                           learned_find_pair(oldest->entry, oldest->name->text));
    }
    lookups_forget(sandbox->network.lookups);
}

static void on_renewal(evutil_socket_t fd, short what, void *context)
{
    struct sandbox *sandbox = context;
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);

    (void)fd, (void)what;
    renew_connected(sandbox, now);
    for (const struct learned_address *entry = sandbox->learned.addresses; entry;
         entry = entry->hh.next) {
        if (addresses_expiry(sandbox, entry) > now) {
            addresses_keep_renewed(sandbox);
            return;
        }
    }
}

void addresses_keep_renewed(struct sandbox *sandbox)
{
    const struct timeval delay = clock_timeval(sandbox->all->limits.address_floor_ns / 2);

    if (!sandbox->renewal)
        sandbox->renewal = evtimer_new(sandbox->all->loop, on_renewal, sandbox);
    if (sandbox->learned.addresses && !evtimer_pending(sandbox->renewal, NULL))
        evtimer_add(sandbox->renewal, &delay);
}

int addresses_admit(const struct sandbox *sandbox, const struct policy *policy,
                    struct learned *learned, const char *name, const struct address *address,
                    struct learned_times times)
{
    const struct policy_target target = {name, address, sandbox_is_host_address(sandbox, address)};
    CLEANUP(portmap_clear) struct portmap ports = policy_ports(policy, &target);

    /* Under audit, a pair that opens no port still puts its name into events. */
    if (!portmap_allows_any(&ports) && !sandbox->spec.audit)
        return 0;
    return learned_add(learned, name, address, &ports, times);
}

int addresses_learn(struct sandbox *sandbox, const char *name, const struct address *address,
                    uint32_t ttl)
{
    struct learned *learned = &sandbox->learned;
    const size_t quota = sandbox->all->limits.address_quota;
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);

    /* A cached copy of the answer can be handed out until its TTL ends, so the floor comes on top.
     */
    const struct learned_times times = {
        now + ttl * NS_PER_SECOND + sandbox->all->limits.address_floor_ns, now};

    if (learned->pair_count >= quota && !learned_find_pair(learned_find(learned, address), name)) {
        make_room(sandbox);
        if (learned->pair_count >= quota)
            return -ENOSPC;
    }

    const int result =
        addresses_admit(sandbox, sandbox->ruleset->policy, learned, name, address, times);
    addresses_keep_renewed(sandbox);
    return result;
}
