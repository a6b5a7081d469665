#include "workers/dns/resolver.h"

#include <assert.h>
#include <uthash.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/clock.h"

#define LOOKUPS_MAX 256
#define QUESTIONS_MAX 32
#define HELD_MAX 128

/* Longer than a client waits for one query. Its retry is held afresh. */
static const struct timeval hold_time = {.tv_sec = 30};
#define ASK_AGAIN_NS (10 * NS_PER_MS)

/* The cache is trusted for this long after the daemon last looked at the host's resolv.conf. */
#define UPSTREAMS_FRESH_NS (250 * NS_PER_MS)

struct dns_lookup {
    UT_hash_handle hh;
    struct dns_lookup *prev, *next;
    uint64_t id;
    struct dns_resolver *resolver;
    struct dns_client client;
    struct dns_query query;
    bool is_mute;
    bool is_held;
    struct event *hold_limit;
    uint64_t epoch;
    struct event *postponed;
    struct dns_exchange *exchange;
    struct dns_answer answer; /* has records once upstream has answered */
    uint64_t expiry;
};

bool dns_resolver_is_busy(const struct dns_resolver *resolver)
{
    return resolver->question_count >= QUESTIONS_MAX;
}

static void count_questions(struct dns_resolver *resolver, int change)
{
    const bool was_busy = dns_resolver_is_busy(resolver);

    resolver->question_count += change;
    if (dns_resolver_is_busy(resolver) != was_busy)
        resolver->on_busy_change(resolver->context);
}

static void free_lookup(struct dns_resolver *resolver, struct dns_lookup *lookup)
{
    assert(resolver->hub->lookups); /* it holds every lookup of every resolver */
    HASH_DEL(resolver->hub->lookups, lookup);
    DL_DELETE(resolver->lookups, lookup);
    resolver->lookup_count--;
    if (lookup->postponed)
        event_free(lookup->postponed);
    if (lookup->exchange)
        dns_exchange_cancel(lookup->exchange);
    if (lookup->hold_limit)
        event_free(lookup->hold_limit);
    dns_answer_clear(&lookup->answer);
    free(lookup);
}

static void finish(struct dns_lookup *lookup, const struct dns_reply *reply, uint32_t ttl)
{
    if (lookup->client.reply)
        lookup->client.reply(&lookup->client, lookup->is_mute ? NULL : &lookup->query, reply, ttl);
    free_lookup(lookup->resolver, lookup);
}

/* With no SOA record beside it, a negative reply is one that clients do not cache. */
static void finish_empty(struct dns_lookup *lookup, uint8_t rcode)
{
    finish(lookup, &(struct dns_reply){.rcode = rcode}, 0);
}

static void ask_daemon(struct dns_lookup *lookup, enum dns_question_kind kind)
{
    const struct dns_answer *answer = &lookup->answer;
    const struct dns_key *key = &lookup->query.key;
    char name[DNS_TEXT_SIZE] = "";
    char targets[DNS_TARGETS_MAX][DNS_TEXT_SIZE];
    struct dns_question question = {
        .sandbox = lookup->resolver->sandbox,
        .lookup = lookup->id,
        .kind = kind,
        .ttl = answer->ttl,
        .type = key->type,
        .name = name,
        .addresses = answer->addresses,
        .address_count = answer->address_count,
        .target_count = answer->target_count,
    };

    if (key->name_size)
        dns_name_to_text(key->name, key->name_size, name);
    for (size_t i = 0; i < answer->target_count; i++) {
        dns_name_to_text(ldns_rdf_data(answer->targets[i]), ldns_rdf_size(answer->targets[i]),
                         targets[i]);
        question.targets[i] = targets[i];
    }
    dns_question_write(&question, bufferevent_get_output(lookup->resolver->hub->daemon));
    count_questions(lookup->resolver, +1);
}

static struct dns_lookup *add_lookup(struct dns_resolver *resolver, const struct dns_client *client,
                                     const struct dns_query *query)
{
    struct dns_lookup *lookup = xcalloc(1, sizeof(*lookup));

    lookup->id = ++resolver->hub->last_id;
    lookup->resolver = resolver;
    lookup->client = *client;
    lookup->query = *query;
    lookup->epoch = resolver->epoch;
    HASH_ADD(hh, resolver->hub->lookups, id, sizeof(lookup->id), lookup);
    DL_APPEND(resolver->lookups, lookup);
    resolver->lookup_count++;
    return lookup;
}

static bool reply_from_cache(struct dns_resolver *resolver, const struct dns_client *client,
                             const struct dns_query *query)
{
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);
    uint32_t ttl;
    const struct dns_reply *reply = dns_cache_find(&resolver->cache, &query->key, now, &ttl);

    if (!reply)
        return false;
    if (resolver->follows_host && now - resolver->upstreams_checked > UPSTREAMS_FRESH_NS)
        return false;
    client->reply(client, query, reply, ttl);
    return true;
}

void dns_resolver_submit(struct dns_resolver *resolver, const struct dns_client *client,
                         const uint8_t *message, size_t size)
{
    struct dns_query query;
    const bool is_mute = dns_query_parse(message, size, &query) < 0;

    if (!query.fault && reply_from_cache(resolver, client, &query))
        return;

    struct dns_lookup *lookup = add_lookup(resolver, client, &query);

    lookup->is_mute = is_mute;
    if (query.fault)
        ask_daemon(lookup, DNS_QUESTION_MALFORMED);
    else if (resolver->lookup_count > LOOKUPS_MAX)
        ask_daemon(lookup, DNS_QUESTION_OVER_QUOTA);
    else
        ask_daemon(lookup, DNS_QUESTION_ADMIT);
}

static void on_answer(void *context, struct dns_answer *answer)
{
    struct dns_lookup *lookup = context;

    lookup->exchange = NULL;
    if (!answer) {
        finish_empty(lookup, LDNS_RCODE_SERVFAIL);
        return;
    }
    lookup->answer = *answer;
    lookup->expiry = clock_ns(CLOCK_BOOTTIME) + answer->ttl * NS_PER_SECOND;
    ask_daemon(lookup, DNS_QUESTION_ANSWER);
}

static void answer_from_daemon(struct dns_lookup *lookup, const struct dns_neighbours *neighbours)
{
    struct dns_answer answer;

    dns_answer_make(&lookup->query.key, neighbours, &answer);
    on_answer(lookup, &answer);
}

static void ask_again(evutil_socket_t fd, short what, void *lookup)
{
    (void)fd, (void)what;
    ask_daemon(lookup, DNS_QUESTION_ADMIT);
}

static void postpone(struct dns_lookup *lookup)
{
    const struct timeval delay = clock_timeval(ASK_AGAIN_NS);

    if (!lookup->postponed)
        lookup->postponed = evtimer_new(lookup->resolver->hub->loop, ask_again, lookup);
    evtimer_add(lookup->postponed, &delay);
}

/* Other servers may give other answers, as when a VPN comes up. */
static void use_servers(struct dns_resolver *resolver, const struct dns_servers *servers)
{
    resolver->upstreams_checked = clock_ns(CLOCK_BOOTTIME);
    if (memcmp(servers, &resolver->upstreams.servers, sizeof(*servers)) == 0)
        return;
    resolver->upstreams = (struct dns_upstreams){.servers = *servers};
    dns_resolver_flush(resolver);
}

static void forward(struct dns_lookup *lookup, const struct dns_servers *servers)
{
    struct dns_resolver *resolver = lookup->resolver;
    uint32_t ttl;

    use_servers(resolver, servers);

    const struct dns_reply *cached =
        dns_cache_find(&resolver->cache, &lookup->query.key, resolver->upstreams_checked, &ttl);

    if (cached) {
        finish(lookup, cached, ttl);
        return;
    }
    lookup->epoch = resolver->epoch;
    lookup->exchange = dns_exchange_start(resolver->hub->loop, &resolver->upstreams,
                                          &lookup->query.key, on_answer, lookup);
    if (!lookup->exchange)
        finish_empty(lookup, LDNS_RCODE_SERVFAIL);
}

/* A target now stands for one more name, under which the daemon has yet to learn its addresses. */
static void forget_targets(struct dns_cache *cache, const struct dns_answer *answer)
{
    for (size_t i = 0; i < answer->target_count; i++) {
        struct dns_key key = dns_key_make(answer->targets[i], LDNS_RR_TYPE_A);

        dns_cache_remove(cache, &key);
        key.type = LDNS_RR_TYPE_AAAA;
        dns_cache_remove(cache, &key);
    }
}

static void release_answer(struct dns_lookup *lookup, const struct dns_ruling *ruling)
{
    struct dns_resolver *resolver = lookup->resolver;
    const struct dns_key key = lookup->query.key;
    const uint64_t expiry = lookup->expiry;
    const bool keep = ruling->cacheable && lookup->answer.ttl && lookup->epoch == resolver->epoch;
    CLEANUP(dns_reply_clear) struct dns_reply reply = {0};

    if (dns_answer_encode(&lookup->answer, &key, &ruling->dropped, &reply) < 0) {
        finish_empty(lookup, LDNS_RCODE_SERVFAIL);
        return;
    }
    forget_targets(&resolver->cache, &lookup->answer);
    finish(lookup, &reply, lookup->answer.ttl);
    if (keep)
        dns_cache_put(&resolver->cache, &key, &reply, expiry);
}

static void reconsider(struct dns_lookup *lookup)
{
    lookup->is_held = false;
    lookup->epoch = lookup->resolver->epoch;
    evtimer_del(lookup->hold_limit);
    ask_daemon(lookup, DNS_QUESTION_RECONSIDER);
}

static void on_hold_over(evutil_socket_t fd, short what, void *lookup)
{
    (void)fd, (void)what;
    finish_empty(lookup, LDNS_RCODE_SERVFAIL);
}

/* Held lookups get half of the quota, so that allowed names go on resolving. */
static void hold(struct dns_lookup *lookup)
{
    if (!lookup->hold_limit)
        lookup->hold_limit = evtimer_new(lookup->resolver->hub->loop, on_hold_over, lookup);
    if (!lookup->hold_limit || lookup->resolver->lookup_count > HELD_MAX) {
        finish_empty(lookup, LDNS_RCODE_SERVFAIL);
        return;
    }
    lookup->is_held = true;
    evtimer_add(lookup->hold_limit, &hold_time);

    /* The ruling may be older than a flush that overtook it. */
    if (lookup->epoch != lookup->resolver->epoch)
        reconsider(lookup);
}

void dns_resolver_reconsider(struct dns_resolver *resolver)
{
    struct dns_lookup *lookup;

    DL_FOREACH(resolver->lookups, lookup)
        if (lookup->is_held)
            reconsider(lookup);
}

void dns_hub_deliver(struct dns_hub *hub, const struct dns_ruling *ruling)
{
    struct dns_lookup *lookup;

    HASH_FIND(hh, hub->lookups, &ruling->lookup, sizeof(ruling->lookup), lookup);
    if (!lookup)
        return; /* its sandbox is gone */
    count_questions(lookup->resolver, -1);
    if (ruling->flush)
        dns_resolver_flush(lookup->resolver);

    if (lookup->query.fault)
        finish_empty(lookup, lookup->query.fault);
    else if (ruling->outcome == DNS_OUTCOME_DENY)
        finish_empty(lookup, LDNS_RCODE_NXDOMAIN);
    else if (ruling->outcome == DNS_OUTCOME_HOLD)
        hold(lookup);
    else if (ruling->outcome == DNS_OUTCOME_WITHHOLD)
        finish_empty(lookup, LDNS_RCODE_NOERROR);
    else if (ruling->outcome == DNS_OUTCOME_LATER)
        postpone(lookup);
    else if (ruling->outcome != DNS_OUTCOME_PROCEED)
        finish_empty(lookup, LDNS_RCODE_SERVFAIL);
    else if (lookup->answer.records)
        release_answer(lookup, ruling);
    else if (ruling->neighbours.count)
        answer_from_daemon(lookup, &ruling->neighbours);
    else
        forward(lookup, &ruling->servers);
}

void dns_resolver_abandon(struct dns_resolver *resolver, const void *transport)
{
    struct dns_lookup *lookup;

    DL_FOREACH(resolver->lookups, lookup)
        if (lookup->client.transport == transport)
            lookup->client = (struct dns_client){0};
}

void dns_resolver_flush(struct dns_resolver *resolver)
{
    dns_cache_clear(&resolver->cache);
    resolver->epoch++;
}

void dns_resolver_clear(struct dns_resolver *resolver)
{
    while (resolver->lookups)
        free_lookup(resolver, resolver->lookups);
    dns_cache_clear(&resolver->cache);
}
