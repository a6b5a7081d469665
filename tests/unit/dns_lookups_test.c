/* A sandbox's lookups, with the real worker, between a client and an upstream server on loopback.
 */
#include <limits.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>
#include <sys/ioctl.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/inet.h"
#include "base/netns.h"
#include "base/task.h"
#include "daemon/lookups/judge.h"
#include "workers/dns/query.h"

#define PATIENCE_SECONDS 60

struct bench {
    struct event_base *loop;
    struct lookup_service *service;
    struct lookups *lookups;
    struct lookups_owner owner;
    struct policy *policy;
    struct dns_listeners listeners;
    struct dns_listeners server;
    struct name_server upstream;
    struct event *serving;
    int client;

    unsigned forwarded;
    unsigned learned;
    int learn_result;
    unsigned times_full; /* how often `learn` has yet to say that there is no room */
    bool is_synced;
    bool forget_on_learn;
    unsigned denial_events;
    uint64_t denials;
    enum reason last_reason;
};

static bool is_host(void *context, const struct address *address)
{
    (void)context;
    return address_is_loopback(address);
}

static int learn(void *context, const char *name, const char *origin, const struct address *address,
                 uint32_t ttl)
{
    struct bench *bench = context;

    assert_string_equal(name, "a.test");
    assert_null(origin);
    assert_string_equal(inet_format(address).text, "192.0.2.1");
    assert_int_equal(ttl, 60);
    bench->learned++;
    if (TAKE(bench->forget_on_learn, false))
        lookups_forget(bench->lookups);
    if (bench->times_full && bench->times_full--)
        return -EAGAIN;
    return bench->learn_result;
}

static void report(void *context, struct record *record, size_t rule)
{
    struct bench *bench = context;

    (void)rule;
    if (record->verdict != VERDICT_DENY)
        return;
    bench->denial_events++;
    bench->denials += record->count;
    bench->last_reason = record->reason;
}

/* Answers any query with one address. */
static void serve(evutil_socket_t fd, short what, void *context)
{
    uint8_t record[] = {0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, 192, 0, 2, 1};
    const struct dns_reply reply = {.record_count = 1,
                                    .size = sizeof(record),
                                    .records = record,
                                    .ttl_offsets = &(uint16_t){6}};
    struct bench *bench = context;
    uint8_t message[LDNS_MIN_BUFLEN];
    struct sockaddr peer;
    socklen_t peer_size = sizeof(peer);
    struct dns_query query;
    const ssize_t size = recvfrom(fd, message, sizeof(message), 0, &peer, &peer_size);

    (void)what;
    assert_int_equal(dns_query_parse(message, size, &query), 0);
    sendto(fd, message, dns_reply_render(&query, &reply, 60, message, sizeof(message)), 0, &peer,
           peer_size);
    bench->forwarded++;
}

static int set_up(void **state)
{
    const struct policy_sources sources = {.rules = &(struct policy_option){ACTION_ALLOW, "a.test"},
                                           .rule_count = 1};
    struct bench *bench = *state = xcalloc(1, sizeof(*bench));
    struct sockaddr_storage listener;
    struct error error;

    alarm(PATIENCE_SECONDS);
    bench->loop = event_base_new();
    assert_int_equal(tasks_open(bench->loop, &error), 0);
    bench->owner = (struct lookups_owner){
        .context = bench, .is_host = is_host, .learn = learn, .report = report};
    assert_int_equal(policy_load(&sources, "/nonexistent", stderr, &bench->policy), 0);
    assert_int_equal(dns_listeners_open(NULL, NETNS_OWN, 0, &bench->server, &error), 0);
    assert_int_equal(dns_listeners_open(NULL, NETNS_OWN, 0, &bench->listeners, &error), 0);
    bench->upstream.address = address_from_v4(htonl(INADDR_LOOPBACK));
    bench->upstream.port = bench->server.port;
    bench->serving = event_new(bench->loop, bench->server.fds[DNS_LISTENER_UDP4],
                               EV_READ | EV_PERSIST, serve, bench);
    event_add(bench->serving, NULL);

    assert_int_equal(lookup_service_open(bench->loop, &bench->service, &error), 0);
    assert_int_equal(lookups_open(bench->service, &bench->owner, &bench->listeners,
                                  &bench->upstream, &bench->lookups, &error),
                     0);
    lookups_set_policy(bench->lookups, bench->policy, false);

    const socklen_t size =
        inet_to_sockaddr(&bench->upstream.address, bench->listeners.port, &listener);

    bench->client = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return connect(bench->client, (struct sockaddr *)&listener, size);
}

static int tear_down(void **state)
{
    AUTO_FREE struct bench *bench = *state;

    close(bench->client);
    lookups_close(bench->lookups);
    lookup_service_close(bench->service);
    event_free(bench->serving);
    tasks_close();
    event_base_free(bench->loop);
    dns_listeners_close(&bench->listeners);
    dns_listeners_close(&bench->server);
    policy_free(bench->policy);
    return 0;
}

static void wake(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    (void)context;
}

static void send_query(const struct bench *bench, const char *name)
{
    ldns_rdf *wire = ldns_dname_new_frm_str(name);
    const struct dns_key key = dns_key_make(wire, LDNS_RR_TYPE_A);
    uint8_t message[LDNS_MIN_BUFLEN];

    ldns_rdf_deep_free(wire);
    send(bench->client, message, dns_query_render(&key, 1, false, message), 0);
}

/* Returns the response code. */
static int await_reply(const struct bench *bench)
{
    struct event *readable = event_new(bench->loop, bench->client, EV_READ, wake, NULL);
    uint8_t message[LDNS_MIN_BUFLEN];

    event_add(readable, NULL);
    while (recv(bench->client, message, sizeof(message), 0) < 0)
        event_base_loop(bench->loop, EVLOOP_ONCE);
    event_free(readable);
    return LDNS_RCODE_WIRE(message);
}

static void sync_in_task(void *context)
{
    struct bench *bench = context;

    lookup_service_sync(bench->service);
    bench->is_synced = true;
}

static void await_worker(struct bench *bench)
{
    assert_int_equal(task_start(sync_in_task, bench), 0);
    while (!TAKE(bench->is_synced, false))
        event_base_loop(bench->loop, EVLOOP_ONCE);
}

static int look_up(const struct bench *bench, const char *name)
{
    send_query(bench, name);
    return await_reply(bench);
}

static void an_answer_is_learned_first_and_then_cached(void **state)
{
    struct bench *bench = *state;

    assert_int_equal(look_up(bench, "a.test"), LDNS_RCODE_NOERROR);
    assert_int_equal(bench->learned, 1);
    assert_int_equal(look_up(bench, "a.test"), LDNS_RCODE_NOERROR);
    assert_int_equal(bench->forwarded, 1);

    lookups_forget(bench->lookups);
    await_worker(bench);
    assert_int_equal(look_up(bench, "a.test"), LDNS_RCODE_NOERROR);
    assert_int_equal(bench->learned, 2);
}

static void an_answer_in_flight_at_a_flush_is_not_cached(void **state)
{
    struct bench *bench = *state;

    bench->forget_on_learn = true;
    look_up(bench, "a.test");
    look_up(bench, "a.test");
    assert_int_equal(bench->learned, 2);
}

static void an_address_that_cannot_be_opened_fails_the_lookup(void **state)
{
    struct bench *bench = *state;

    bench->learn_result = -ENOSPC;
    assert_int_equal(look_up(bench, "a.test"), LDNS_RCODE_SERVFAIL);
    assert_int_equal(bench->last_reason, REASON_NO_RESOURCES);
    bench->learn_result = 0;
    assert_int_equal(look_up(bench, "a.test"), LDNS_RCODE_NOERROR);
}

static void an_answer_waits_for_room_and_holds_up_no_other_lookup(void **state)
{
    struct bench *bench = *state;

    bench->times_full = UINT_MAX;
    for (size_t i = 0; i < 2 * (size_t)DNS_QUESTIONS_MAX; i++)
        send_query(bench, "a.test");
    while (bench->learned < 2)
        event_base_loop(bench->loop, EVLOOP_ONCE);
    assert_int_equal(look_up(bench, "b.test"), LDNS_RCODE_NXDOMAIN);
    bench->times_full = 0;
    for (size_t i = 0; i < 2 * (size_t)DNS_QUESTIONS_MAX; i++)
        assert_int_equal(await_reply(bench), LDNS_RCODE_NOERROR);
    assert_int_equal(bench->forwarded, 1);
    lookups_close(TAKE_PTR(bench->lookups));
    assert_int_equal(bench->denials, 1);
}

static void a_paused_sandbox_is_judged_by_the_policy_that_it_resumes_with(void **state)
{
    struct bench *bench = *state;
    int unread = 1;

    lookups_pause(bench->lookups);
    lookups_set_policy(bench->lookups, NULL, false);
    send_query(bench, "a.test");
    while (unread) {
        event_base_loop(bench->loop, EVLOOP_NONBLOCK);
        ioctl(bench->listeners.fds[DNS_LISTENER_UDP4], FIONREAD, &unread);
    }

    /* The worker's question comes before its word that it has carried this out. */
    lookups_forget(bench->lookups);
    await_worker(bench);
    lookups_set_policy(bench->lookups, bench->policy, false);
    lookups_resume(bench->lookups);
    assert_int_equal(await_reply(bench), LDNS_RCODE_NOERROR);
}

static int count_address(void *context, const char *name, const char *origin,
                         const struct address *address, uint32_t ttl)
{
    struct bench *bench = context;

    (void)name, (void)origin, (void)address, (void)ttl;
    return ++bench->learned == DNS_RECORDS_MAX / 2 ? -EAGAIN : 0;
}

static void a_large_answer_is_judged_in_slices_and_reported_once(void **state)
{
    struct bench *bench = *state;
    struct lookup_judge judge = {.owner = &bench->owner, .policy = bench->policy};
    struct address addresses[DNS_RECORDS_MAX] = {bench->upstream.address};
    const struct dns_question question = {.kind = DNS_QUESTION_ANSWER,
                                          .name = "a.test",
                                          .merged = 2,
                                          .addresses = addresses,
                                          .address_count = ARRAY_SIZE(addresses)};
    const enum dns_outcome outcomes[] = {DNS_OUTCOME_LATER, DNS_OUTCOME_PROCEED};

    bench->owner.learn = count_address;
    judge.reports = (struct lookup_reports){.owner = &bench->owner, .loop = bench->loop};
    for (size_t i = 1; i < ARRAY_SIZE(addresses); i++)
        addresses[i] = address_from_v4(htonl(0x0b000000 + i));
    for (size_t i = 0; i < ARRAY_SIZE(outcomes); i++) {
        struct dns_ruling ruling = {0};
        size_t step = 0, slices = 1;

        while (!lookup_judge_rule(&judge, &question, &ruling, &step, 0))
            slices++;
        assert_true(slices > 10);
        assert_int_equal(ruling.outcome, outcomes[i]);
        assert_int_equal(ruling.dropped.bits[0], 1);
    }
    lookup_judge_clear(&judge);
    assert_int_equal(bench->denials, 3);
}

static void a_flood_of_names_is_counted_in_few_events(void **state)
{
    struct bench *bench = *state;
    struct lookup_judge judge = {.owner = &bench->owner, .policy = bench->policy};
    const struct dns_resolv_conf no_search = {0};
    const unsigned flood = 5000;

    judge.reports = (struct lookup_reports){
        .owner = &bench->owner, .loop = bench->loop, .search = {&no_search, &no_search}};
    for (unsigned i = 0; i < flood; i++) {
        AUTO_FREE char *name = xasprintf("n%u.test", i);
        struct dns_ruling ruling = {0};

        /* The worker's claim that upstream has answered admits nothing. */
        lookup_judge_rule(&judge,
                          &(struct dns_question){.kind = DNS_QUESTION_ANSWER,
                                                 .name = name,
                                                 .addresses = &bench->upstream.address,
                                                 .address_count = 1},
                          &ruling, &(size_t){0}, 0);
        assert_int_equal(ruling.outcome, DNS_OUTCOME_DENY);
    }
    lookup_judge_clear(&judge);
    assert_int_equal(bench->learned, 0);
    assert_int_equal(bench->denials, flood);
    assert_int_equal(bench->denial_events, LOOKUP_REPORTS_MAX + 1);
}

static void the_workloads_search_domains_fold_its_denials(void **state)
{
    struct bench *bench = *state;

    lookups_set_search(bench->lookups, "search corp.test");
    assert_int_equal(look_up(bench, "b.test"), LDNS_RCODE_NXDOMAIN);
    assert_int_equal(look_up(bench, "b.test.corp.test"), LDNS_RCODE_NXDOMAIN);
    assert_int_equal(look_up(bench, "b.test"), LDNS_RCODE_NXDOMAIN);
    lookups_close(TAKE_PTR(bench->lookups));
    assert_int_equal(bench->denials, 3);
    assert_int_equal(bench->denial_events, 2);
    assert_int_equal(bench->forwarded, 0);
}

static void closing_frees_the_port(void **state)
{
    struct bench *bench = *state;
    const uint16_t port = bench->listeners.port;
    struct dns_listeners other;
    struct error error;

    assert_int_equal(look_up(bench, "a.test"), LDNS_RCODE_NOERROR);
    assert_int_equal(dns_listeners_open(NULL, NETNS_OWN, port, &other, &error), 0);
    assert_int_not_equal(other.port, port);
    dns_listeners_close(&other);

    lookups_close(TAKE_PTR(bench->lookups));
    dns_listeners_close(&bench->listeners);
    await_worker(bench);
    assert_int_equal(dns_listeners_open(NULL, NETNS_OWN, port, &bench->listeners, &error), 0);
    assert_int_equal(bench->listeners.port, port);
}

static void aliases_expire_and_are_bounded(void **state)
{
    CLEANUP(lookup_aliases_clear) struct lookup_aliases aliases = {0};

    (void)state;
    assert_false(lookup_aliases_add(&aliases, "first.test", "a.test", 0, 0));
    assert_string_equal(lookup_aliases_next(&aliases, "first.test", 1, &(size_t){0}), "a.test");
    assert_null(lookup_aliases_next(&aliases, "first.test", UINT64_MAX, &(size_t){0}));
    for (unsigned i = 1; i <= LOOKUP_ALIASES_MAX; i++) {
        AUTO_FREE char *target = xasprintf("n%u.test", i);

        assert_int_equal(lookup_aliases_add(&aliases, target, "a.test", i, 0),
                         i == LOOKUP_ALIASES_MAX);
    }
    assert_null(lookup_aliases_next(&aliases, "first.test", 1, &(size_t){0}));
}

#define BENCH_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        BENCH_TEST(an_answer_is_learned_first_and_then_cached),
        BENCH_TEST(an_answer_in_flight_at_a_flush_is_not_cached),
        BENCH_TEST(an_address_that_cannot_be_opened_fails_the_lookup),
        BENCH_TEST(an_answer_waits_for_room_and_holds_up_no_other_lookup),
        BENCH_TEST(a_paused_sandbox_is_judged_by_the_policy_that_it_resumes_with),
        BENCH_TEST(a_large_answer_is_judged_in_slices_and_reported_once),
        BENCH_TEST(a_flood_of_names_is_counted_in_few_events),
        BENCH_TEST(the_workloads_search_domains_fold_its_denials),
        BENCH_TEST(closing_frees_the_port),
        cmocka_unit_test(aliases_expire_and_are_bounded),
    };

    signal(SIGPIPE, SIG_IGN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
