/* Lists and watches, against a server that answers from a script. */
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "platform/kube/mirror.h"

#define OBJECT(name, version)                                                                      \
    "{\"metadata\": {\"name\": \"" name "\", \"resourceVersion\": \"" version "\"}}"
#define PAGE(version, token, items)                                                                \
    "{\"metadata\": {\"resourceVersion\": \"" version "\", \"continue\": \"" token                 \
    "\"}, \"items\": [" items "]}"
#define EVENT(type, object) "{\"type\": \"" type "\", \"object\": " object "}\n"

static struct {
    int listener;
    struct event_base *loop;
    struct kube_api api;
    struct kube_mirror mirror;
    unsigned changes;

    const char *status, *body; /* of the next response. Headers may follow the status. */
    char request[4096];        /* the last */
} lab;

static void *answer_once(void *unused)
{
    AUTO_CLOSE const int fd = accept4(lab.listener, NULL, NULL, SOCK_CLOEXEC);
    size_t size = 0;

    memset(lab.request, 0, sizeof(lab.request));
    for (ssize_t got = 1; got > 0 && !strstr(lab.request, "\r\n\r\n"); size += (size_t)got)
        got = read(fd, lab.request + size, sizeof(lab.request) - 1 - size);
    dprintf(fd, "HTTP/1.1 %s\r\nConnection: close\r\n\r\n%s", lab.status, lab.body);
    return unused;
}

static pthread_t serve(const char *status, const char *body)
{
    pthread_t server;

    lab.status = status;
    lab.body = body;
    assert_int_equal(pthread_create(&server, NULL, answer_once, NULL), 0);
    return server;
}

/* Has the mirror make its next request now. Returns the seconds until the one after, at least. */
static double exchange(const char *status, const char *body)
{
    const pthread_t server = serve(status, body);
    struct timeval start, due;

    gettimeofday(&start, NULL);
    evtimer_del(lab.mirror.timer);
    event_get_callback(lab.mirror.timer)(-1, EV_TIMEOUT, &lab.mirror);
    while (lab.mirror.transfer)
        event_base_loop(lab.loop, EVLOOP_ONCE);
    pthread_join(server, NULL);
    assert_true(evtimer_pending(lab.mirror.timer, &due));
    return (double)(due.tv_sec - start.tv_sec) + (double)(due.tv_usec - start.tv_usec) / 1e6;
}

static const json_t *fetch(const char *name, const char *status, const char *body)
{
    const pthread_t server = serve(status, body);
    const json_t *object = kube_mirror_fetch(&lab.mirror, NULL, name);

    pthread_join(server, NULL);
    return object;
}

static bool asked(const char *text)
{
    return strstr(lab.request, text);
}

static bool has(const char *name)
{
    return kube_mirror_find(&lab.mirror, NULL, name);
}

static void on_change(void *context)
{
    (void)context;
    lab.changes++;
}

static int set_up(void **state)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    struct error error;

    (void)state;
    memset(&lab, 0, sizeof(lab));
    lab.listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(lab.listener, (struct sockaddr *)&address, size), 0);
    assert_int_equal(listen(lab.listener, 4), 0);
    assert_int_equal(getsockname(lab.listener, (struct sockaddr *)&address, &size), 0);
    lab.loop = event_base_new();
    lab.api = (struct kube_api){.loop = lab.loop, .token_file = "/dev/null"};
    lab.api.url = xasprintf("http://127.0.0.1:%d", ntohs(address.sin_port));
    assert_int_equal(http_client_open(lab.loop, &lab.api.http, &error), 0);
    lab.mirror = (struct kube_mirror){&lab.api, "/api/v1", "namespaces", .changed = on_change};
    kube_mirror_start(&lab.mirror);

    /* On a loop that never runs, the timer only shows what the mirror would do. */
    *state = event_base_new();
    evtimer_del(lab.mirror.timer);
    event_base_set(*state, lab.mirror.timer);
    return 0;
}

static int tear_down(void **state)
{
    kube_mirror_stop(&lab.mirror);
    kube_api_close(&lab.api);
    event_base_free(lab.loop);
    event_base_free(*state);
    return close(lab.listener);
}

static void test_a_list_comes_in_pages_and_counts_only_whole(void **state)
{
    (void)state;
    exchange("200 OK", PAGE("9", "a+b=", OBJECT("one", "1")));
    assert_true(asked("&limit=500&") && !asked("resourceVersion"));
    assert_null(lab.mirror.objects);

    assert_true(exchange("429 Busy\r\nRetry-After: 40", "") > 39.9);
    assert_true(asked("&continue=a%2Bb%3D "));
    exchange("200 OK", PAGE("9", "", OBJECT("two", "2")));
    assert_true(asked("&continue=a%2Bb%3D "));
    assert_true(has("one") && has("two"));
    assert_int_equal(lab.changes, 1);
}

static void test_an_expired_page_starts_the_list_again(void **state)
{
    (void)state;
    exchange("200 OK", PAGE("9", "next", OBJECT("one", "1")));
    exchange("410 Gone", "{}");
    exchange("200 OK", PAGE("20", "", OBJECT("two", "2")));
    assert_true(asked("&limit=500&continue= "));
    assert_true(!has("one") && has("two"));
}

static void test_a_refused_watch_resumes_when_the_server_says(void **state)
{
    (void)state;
    exchange("200 OK", PAGE("9", "", OBJECT("one", "1")));
    assert_true(exchange("429 Busy\r\nRetry-After: 70", "{}") > 69.9);
    assert_true(exchange("503 Down\r\nRetry-After: 80", "") > 79.9);
    assert_true(exchange("200 OK", EVENT("ERROR", "{\"code\": 429, \"details\": "
                                                  "{\"retryAfterSeconds\": 90}}")) > 89.9);
    exchange("401 Who", "{}");
    exchange("200 OK", EVENT("ADDED", OBJECT("two", "10")) EVENT("DELETED", OBJECT("one", "11"))
                           EVENT("BOOKMARK", OBJECT("", "15")));
    assert_true(asked("&watch=true&") && asked("&resourceVersion=9 "));
    assert_true(!has("one") && has("two"));
    exchange("200 OK", "");
    assert_true(asked("&resourceVersion=15 "));
}

static void test_pauses_double_to_half_a_minute(void **state)
{
    static const double least[] = {0.8, 1.6, 3.2, 6.4, 12.8, 25.6, 30, 30, 30, 30};

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(least); i++)
        assert_true(exchange("500 Fault", "") > least[i] - 0.1);
}

static void test_only_a_lost_version_costs_a_list(void **state)
{
    static const struct {
        const char *status, *body;
    } losses[] = {
        {"410 Gone", ""},
        {"200 OK", EVENT("ERROR", "{\"code\": 410}")},
        {"504 Late", "{\"details\": {\"causes\": [{\"reason\": \"ResourceVersionTooLarge\"}]}}"},
        {"200 OK", "{\"type\": \"ADD\n"},
    };

    (void)state;
    exchange("200 OK", PAGE("9", "", OBJECT("one", "8")));
    for (size_t i = 0; i < ARRAY_SIZE(losses); i++) {
        exchange(losses[i].status, losses[i].body);
        assert_true(asked("&watch=true&") && has("one"));
        exchange("200 OK", PAGE("5", "", OBJECT("one", "1")));
        assert_false(asked("&watch=true&"));
        assert_string_equal(
            kube_meta(kube_mirror_find(&lab.mirror, NULL, "one"), "resourceVersion"), "1");
    }
}

static void test_a_fetch_wins_over_what_lags(void **state)
{
    (void)state;
    exchange("200 OK", PAGE("9", "", OBJECT("one", "1")));
    exchange("410 Gone", "");
    exchange("200 OK", PAGE("20", "next", ""));
    assert_non_null(fetch("one", "200 OK", OBJECT("one", "30")));
    exchange("200 OK", PAGE("20", "", OBJECT("one", "1")));
    exchange("200 OK", EVENT("MODIFIED", OBJECT("one", "25")));
    assert_string_equal(kube_meta(kube_mirror_find(&lab.mirror, NULL, "one"), "resourceVersion"),
                        "30");
    assert_null(fetch("one", "404 Absent", "{}"));
}

static void test_a_fetch_honours_a_pause(void **state)
{
    (void)state;
    exchange("200 OK", PAGE("9", "", OBJECT("one", "1")));
    assert_non_null(fetch("one", "429 Busy\r\nRetry-After: 500", "{}"));
    assert_non_null(kube_mirror_fetch(&lab.mirror, NULL, "one"));
    assert_int_equal(poll(&(struct pollfd){lab.listener, POLLIN, 0}, 1, 0), 0);
}

static void test_a_secret_leaves_no_value_in_a_copy_of_metadata(void **state)
{
    (void)state;
    lab.mirror.is_metadata_only = true;
    exchange("200 OK", PAGE("9", "",
                            "{\"data\": {\"KEY\": \"value\"}, \"metadata\": {\"name\": \"one\", "
                            "\"annotations\": {\"egressctl/namespaces\": \"team\", "
                            "\"kubectl.kubernetes.io/last-applied-configuration\": \"value\"}}}"));
    assert_true(asked("as=PartialObjectMetadataList"));

    AUTO_FREE char *text = json_dumps(lab.mirror.objects, 0);
    assert_true(strstr(text, "team") && !strstr(text, "value"));
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(test_a_list_comes_in_pages_and_counts_only_whole),
        TEST(test_an_expired_page_starts_the_list_again),
        TEST(test_a_refused_watch_resumes_when_the_server_says),
        TEST(test_pauses_double_to_half_a_minute),
        TEST(test_only_a_lost_version_costs_a_list),
        TEST(test_a_fetch_wins_over_what_lags),
        TEST(test_a_fetch_honours_a_pause),
        TEST(test_a_secret_leaves_no_value_in_a_copy_of_metadata),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
