#include "workers/dns/resolver.h"

#include <assert.h>
#include <uthash.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/clock.h"

/* Longer than a client waits for one query. Its retry waits afresh. */
#define PATIENCE_NS (30 * NS_PER_SECOND)

#define RETRY_ADMISSION_NS (10 * NS_PER_MS)
#define RETRY_ANSWER_NS (100 * NS_PER_MS)

/* A question weighs one, and one more for each of an answer's targets and for this many records. */
#define RECORDS_PER_WEIGHT 32

/* A postponed answer with more records keeps its place in the quota, which bounds their memory. */
#define SMALL_ANSWER_RECORDS 8

/* The cache is trusted for this long after the daemon last looked at the host's resolv.conf. */
#define UPSTREAMS_FRESH_NS (250 * NS_PER_MS)

struct dns_lookup {
    struct dns_lookup **list, *prev, *next;
    struct dns_resolver *resolver;
    struct dns_client client;
    struct dns_query query;
    bool is_mute, is_leader, is_postponed;
    uint64_t deadline;
    struct event *hold_limit; /* exists from a hold until another outcome */

    UT_hash_handle by_id;
    uint64_t id;
    enum dns_question_kind kind;
    uint32_t weight; /* 0 unless the daemon has its question */

    UT_hash_handle by_key;
    struct dns_lookup *followers;
    uint32_t follower_count;
    uint32_t covered; /* the first followers, whom the daemon has counted in its ruling */

    struct dns_ticket ticket;
    struct dns_exchange *exchange;
    struct dns_answer answer; /* has records once upstream has answered */
    uint64_t epoch, expiry;
    struct dns_reply reply;
    bool is_cacheable;
    struct dns_job replying;
};

/* To the end of `list`, or out of all lists if that is NULL. */
static void move(struct dns_lookup *lookup, struct dns_lookup **list)
{
    if (lookup->list)
        DL_DELETE(*lookup->list, lookup);
    lookup->list = list;
    if (list)
        DL_APPEND(*list, lookup);
}

static void send_question(struct dns_lookup *lookup)
{
    static _Alignas(struct address) char payload[DNS_QUESTION_SIZE_MAX];
    struct dns_resolver *resolver = lookup->resolver;
    const struct dns_answer *answer = &lookup->answer;
    const struct dns_key *key = &lookup->query.key;
    char name[DNS_TEXT_SIZE] = "";
    char targets[DNS_TARGETS_MAX][DNS_TEXT_SIZE];
    struct dns_question question = {
        .sandbox = resolver->sandbox,
        .lookup = lookup->id,
        .kind = lookup->kind,
        .has_stray = answer->has_stray,
        .ttl = answer->ttl,
        .type = key->type,
        .merged = answer->records ? lookup->follower_count : 0,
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
    message_channel_queue(resolver->hub->daemon,
                          &(struct message){.type = DNS_MESSAGE_QUESTION,
                                            .size = dns_question_encode(&question, payload),
                                            .data = payload});
    lookup->covered = question.merged;
    lookup->weight =
        1 + answer->target_count + ldns_rr_list_rr_count(answer->records) / RECORDS_PER_WEIGHT;
    resolver->load += lookup->weight;
    HASH_ADD(by_id, resolver->hub->asked, id, sizeof(lookup->id), lookup);
    move(lookup, &resolver->active);
}

/* Every entry to this file ends here. Retries get half of the room, and so stop no new query. */
static void send_questions(struct dns_resolver *resolver)
{
    while (resolver->asking && resolver->load < DNS_QUESTIONS_MAX)
        send_question(resolver->asking);
    while (resolver->retrying && resolver->load < DNS_QUESTIONS_MAX / 2)
        send_question(resolver->retrying);
    if (resolver->is_busy != (resolver->load >= DNS_QUESTIONS_MAX)) {
        resolver->is_busy = !resolver->is_busy;
        resolver->on_busy_change(resolver->context);
    }
}

static void end_question(struct dns_lookup *lookup)
{
    struct dns_hub *hub = lookup->resolver->hub;

    assert(hub->asked);
    HASH_DELETE(by_id, hub->asked, lookup);
    lookup->resolver->load -= TAKE(lookup->weight, 0);
}

static void ask(struct dns_lookup *lookup, enum dns_question_kind kind)
{
    lookup->kind = kind;
    move(lookup, &lookup->resolver->asking);
}

static bool is_overdue(const struct dns_lookup *lookup)
{
    return clock_ns(CLOCK_BOOTTIME) >= lookup->deadline;
}

/* While it waited, its name may have been revoked or its sandbox locked down. */
static void readmit(struct dns_lookup *lookup)
{
    ask(lookup, is_overdue(lookup) ? DNS_QUESTION_OVER_QUOTA : DNS_QUESTION_READMIT);
}

static void release_ticket(struct dns_lookup *lookup)
{
    struct dns_lookup *next = dns_quota_release(&lookup->resolver->quota, &lookup->ticket);

    if (next)
        readmit(next);
}

static void take_no_more_followers(struct dns_lookup *lookup)
{
    if (!TAKE(lookup->is_leader, false))
        return;
    assert(lookup->resolver->leaders);
    HASH_DELETE(by_key, lookup->resolver->leaders, lookup);
}

/* Followers that are left start again, each by itself, so that every denial is counted. */
static void stop_leading(struct dns_lookup *lookup)
{
    take_no_more_followers(lookup);
    release_ticket(lookup);
    for (; lookup->follower_count; lookup->follower_count--)
        readmit(lookup->followers);
    lookup->covered = 0;
}

static void end_hold(struct dns_lookup *lookup)
{
    if (!lookup->hold_limit)
        return;
    event_free(TAKE_PTR(lookup->hold_limit));
    lookup->resolver->held_count--;
    lookup->deadline = clock_ns(CLOCK_BOOTTIME) + PATIENCE_NS;
}

static void free_lookup(struct dns_lookup *lookup)
{
    if (lookup->weight)
        end_question(lookup);
    if (lookup->exchange)
        dns_exchange_cancel(lookup->exchange);
    stop_leading(lookup);
    end_hold(lookup);
    move(lookup, NULL);
    dns_share_cancel(&lookup->resolver->share, &lookup->replying);
    dns_answer_clear(&lookup->answer);
    dns_reply_clear(&lookup->reply);
    lookup->resolver->lookup_count--;
    free(lookup);
}

static void reply_to(const struct dns_lookup *lookup, const struct dns_reply *reply, uint32_t ttl)
{
    if (lookup->client.reply)
        lookup->client.reply(&lookup->client, lookup->is_mute ? NULL : &lookup->query, reply, ttl);
}

/* Sends the lookup's reply to the followers that it covers, who may be thousands, and ends it. */
static void finish(struct dns_lookup *lookup)
{
    struct dns_resolver *resolver = lookup->resolver;

    for (; lookup->covered; lookup->covered--, lookup->follower_count--) {
        if (!dns_share_claim(&resolver->share, &lookup->replying))
            return;
        reply_to(lookup->followers, &lookup->reply, lookup->answer.ttl);
        free_lookup(lookup->followers);
    }
    reply_to(lookup, &lookup->reply, lookup->answer.ttl);
    if (lookup->is_cacheable && lookup->epoch == resolver->epoch)
        dns_cache_put(&resolver->cache, &lookup->query.key, &lookup->reply, lookup->expiry);
    free_lookup(lookup);
}

static void go_on_replying(void *context)
{
    struct dns_lookup *lookup = context;
    struct dns_resolver *resolver = lookup->resolver;

    finish(lookup);
    send_questions(resolver);
}

/* With no SOA record beside it, a negative reply is one that clients do not cache. */
static void finish_empty(struct dns_lookup *lookup, uint8_t rcode)
{
    lookup->reply.rcode = rcode;
    finish(lookup);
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

static struct dns_lookup *new_lookup(struct dns_resolver *resolver, const struct dns_client *client,
                                     const struct dns_query *query)
{
    struct dns_lookup *lookup = xcalloc(1, sizeof(*lookup));

    lookup->id = ++resolver->hub->last_id;
    lookup->resolver = resolver;
    lookup->client = *client;
    lookup->query = *query;
    lookup->deadline = clock_ns(CLOCK_BOOTTIME) + PATIENCE_NS;
    lookup->replying = (struct dns_job){.run = go_on_replying, .context = lookup};
    resolver->lookup_count++;
    return lookup;
}

void dns_resolver_submit(struct dns_resolver *resolver, const struct dns_client *client,
                         const uint8_t *message, size_t size)
{
    struct dns_query query;
    const bool is_mute = dns_query_parse(message, size, &query) < 0;

    if (!query.fault && reply_from_cache(resolver, client, &query))
        return;

    struct dns_lookup *lookup = new_lookup(resolver, client, &query);

    lookup->is_mute = is_mute;
    if (query.fault)
        ask(lookup, DNS_QUESTION_MALFORMED);
    else if (resolver->lookup_count - resolver->held_count > DNS_LOOKUPS_MAX)
        ask(lookup, DNS_QUESTION_OVER_QUOTA);
    else
        ask(lookup, DNS_QUESTION_ADMIT);
    send_questions(resolver);
}

static void on_answer(void *context, struct dns_answer *answer)
{
    struct dns_lookup *lookup = context;
    struct dns_resolver *resolver = lookup->resolver;

    lookup->exchange = NULL;
    if (answer) {
        lookup->answer = *answer;
        lookup->expiry = clock_ns(CLOCK_BOOTTIME) + answer->ttl * NS_PER_SECOND;
        ask(lookup, DNS_QUESTION_ANSWER);
    } else {
        lookup->covered = lookup->follower_count;
        finish_empty(lookup, LDNS_RCODE_SERVFAIL);
    }
    send_questions(resolver);
}

/* By a lookup with no client, since the answer may come while the daemon has this question. */
static void on_unanswered(void *context)
{
    const struct dns_lookup *lookup = context;

    ask(new_lookup(lookup->resolver, &(struct dns_client){0}, &lookup->query),
        DNS_QUESTION_NO_ANSWER);
    send_questions(lookup->resolver);
}

static bool is_in_the_way(void *context)
{
    const struct dns_lookup *lookup = context;

    return lookup->resolver->quota.waiting;
}

static void answer_from_daemon(struct dns_lookup *lookup, const struct dns_ruling *ruling)
{
    struct dns_answer answer;

    dns_answer_make(&lookup->query.key, ruling, &answer);
    on_answer(lookup, &answer);
}

static void forget_answers(struct dns_resolver *resolver)
{
    dns_cache_clear(&resolver->cache);
    resolver->epoch++;
}

/* Other servers may give other answers, as when a VPN comes up. */
static void use_servers(struct dns_resolver *resolver, const struct dns_servers *servers)
{
    resolver->upstreams_checked = clock_ns(CLOCK_BOOTTIME);
    if (memcmp(servers, &resolver->upstreams.servers, sizeof(*servers)) == 0)
        return;
    resolver->upstreams = (struct dns_upstreams){.servers = *servers};
    forget_answers(resolver);
    while (resolver->leaders)
        take_no_more_followers(resolver->leaders);
}

/* Returns whether the lookup may go upstream now. If not, it follows another or waits in line. */
static bool take_lead(struct dns_lookup *lookup)
{
    struct dns_resolver *resolver = lookup->resolver;
    const struct dns_key *key = &lookup->query.key;
    struct dns_lookup *leader;

    HASH_FIND(by_key, resolver->leaders, key, dns_key_size(key), leader);
    if (leader) {
        move(lookup, &leader->followers);
        leader->follower_count++;
        return false;
    }
    lookup->is_leader = true;
    HASH_ADD_KEYPTR(by_key, resolver->leaders, key, dns_key_size(key), lookup);
    return dns_quota_request(&resolver->quota, &lookup->ticket, key, lookup);
}

static void forward(struct dns_lookup *lookup, const struct dns_servers *servers)
{
    static const struct dns_exchange_handler handler = {on_answer, on_unanswered, is_in_the_way};
    struct dns_resolver *resolver = lookup->resolver;

    use_servers(resolver, servers);
    if (reply_from_cache(resolver, &lookup->client, &lookup->query)) {
        free_lookup(lookup);
        return;
    }
    if (!lookup->ticket.is_granted && !take_lead(lookup))
        return;
    lookup->epoch = resolver->epoch;
    lookup->exchange = dns_exchange_start(&resolver->share, &resolver->upstreams,
                                          &lookup->query.key, &handler, lookup);
    if (lookup->exchange)
        return;
    on_unanswered(lookup);
    on_answer(lookup, NULL);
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
    const struct dns_answer *answer = &lookup->answer;

    if (dns_answer_encode(answer, &lookup->query.key, &ruling->dropped, &lookup->reply) < 0) {
        finish_empty(lookup, LDNS_RCODE_SERVFAIL);
        return;
    }
    forget_targets(&lookup->resolver->cache, answer);
    lookup->is_cacheable = ruling->cacheable && answer->ttl;
    finish(lookup);
}

static void answer_locally(struct dns_lookup *lookup, const struct dns_ruling *ruling)
{
    dns_answer_clear(&lookup->answer);
    dns_answer_make(&lookup->query.key, ruling, &lookup->answer);
    release_answer(lookup, ruling);
}

static void retry_next(struct dns_resolver *resolver)
{
    struct dns_lookup *lookup = resolver->postponed;

    if (!lookup)
        return;
    if (lookup->kind == DNS_QUESTION_ANSWER && is_overdue(lookup))
        lookup->kind = DNS_QUESTION_LAST_ANSWER;
    move(lookup, &resolver->retrying);
}

static void start_retry_timer(struct dns_resolver *resolver)
{
    if (!resolver->postponed || evtimer_pending(resolver->retry_timer, NULL))
        return;

    const struct timeval delay =
        clock_timeval(resolver->postponed->answer.records ? RETRY_ANSWER_NS : RETRY_ADMISSION_NS);

    evtimer_add(resolver->retry_timer, &delay);
}

/* They all wait for much the same, so a few try, and each that gets through sends another. */
static void on_retry(evutil_socket_t fd, short what, void *context)
{
    struct dns_resolver *resolver = context;

    (void)fd, (void)what;
    for (size_t i = 0; i < DNS_QUESTIONS_MAX; i++)
        retry_next(resolver);
    start_retry_timer(resolver);
    send_questions(resolver);
}

static void postpone(struct dns_lookup *lookup)
{
    struct dns_resolver *resolver = lookup->resolver;

    if (!resolver->retry_timer)
        resolver->retry_timer = evtimer_new(resolver->hub->loop, on_retry, resolver);
    if (!resolver->retry_timer)
        abort(); /* out of memory */
    if (lookup->answer.records &&
        ldns_rr_list_rr_count(lookup->answer.records) <= SMALL_ANSWER_RECORDS)
        release_ticket(lookup);
    lookup->is_postponed = true;
    move(lookup, &resolver->postponed);
    start_retry_timer(resolver);
}

static void on_hold_over(evutil_socket_t fd, short what, void *lookup)
{
    (void)fd, (void)what;
    finish_empty(lookup, LDNS_RCODE_SERVFAIL);
}

/* Held lookups have a bound of their own and no place in the quota, so allowed names go on. */
static void hold(struct dns_lookup *lookup)
{
    struct dns_resolver *resolver = lookup->resolver;
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);

    stop_leading(lookup);
    if (!lookup->hold_limit && resolver->held_count < DNS_LOOKUPS_MAX) {
        lookup->hold_limit = evtimer_new(resolver->hub->loop, on_hold_over, lookup);
        resolver->held_count += lookup->hold_limit != NULL;
    }
    if (!lookup->hold_limit || now >= lookup->deadline) {
        finish_empty(lookup, LDNS_RCODE_SERVFAIL);
        return;
    }

    const struct timeval left = clock_timeval(lookup->deadline - now);

    evtimer_add(lookup->hold_limit, &left);
    lookup->kind = DNS_QUESTION_RECONSIDER;
    move(lookup, &resolver->held);
}

void dns_resolver_flush(struct dns_resolver *resolver)
{
    forget_answers(resolver);
    while (resolver->held) {
        evtimer_del(resolver->held->hold_limit);
        move(resolver->held, &resolver->retrying);
    }
    send_questions(resolver);
}

static void obey(struct dns_lookup *lookup, const struct dns_ruling *ruling)
{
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
    else if (ruling->outcome == DNS_OUTCOME_LOCAL)
        answer_locally(lookup, ruling);
    else if (ruling->outcome != DNS_OUTCOME_PROCEED)
        finish_empty(lookup, LDNS_RCODE_SERVFAIL);
    else if (lookup->answer.records)
        release_answer(lookup, ruling);
    else if (ruling->neighbours.count)
        answer_from_daemon(lookup, ruling);
    else
        forward(lookup, &ruling->servers);
}

void dns_hub_deliver(struct dns_hub *hub, const struct dns_ruling *ruling)
{
    struct dns_lookup *lookup;

    HASH_FIND(by_id, hub->asked, &ruling->lookup, sizeof(ruling->lookup), lookup);
    if (!lookup)
        return; /* its sandbox is gone */

    struct dns_resolver *resolver = lookup->resolver;

    end_question(lookup);
    if (ruling->flush)
        forget_answers(resolver);
    if (ruling->outcome != DNS_OUTCOME_HOLD)
        end_hold(lookup);
    if (ruling->outcome != DNS_OUTCOME_LATER && TAKE(lookup->is_postponed, false))
        retry_next(resolver);
    obey(lookup, ruling);
    send_questions(resolver);
}

void dns_resolver_clear(struct dns_resolver *resolver)
{
    /* Freeing one can move others to `asking`, so that comes last. */
    struct dns_lookup **const lists[] = {&resolver->active, &resolver->retrying, &resolver->held,
                                         &resolver->postponed, &resolver->asking};

    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        while (*lists[i])
            free_lookup(*lists[i]);
    if (resolver->retry_timer)
        event_free(resolver->retry_timer);
    dns_cache_clear(&resolver->cache);
}
