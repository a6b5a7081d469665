/* The Events that a node's agent raises: what they say, and how few requests they cost. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "platform/kube/denials.h"

#define START_NS (1000 * NS_PER_SECOND)

static struct kube_api api;
static struct kube_mirror pods;
static struct kube_notices notices;
static struct kube_denials denials;
static struct kube_backlog *const backlog = &notices.backlog;

static int set_up(void **state)
{
    (void)state;
    api.loop = event_base_new();
    pods.objects = json_object();
    notices = (struct kube_notices){.api = &api, .node = "node"};
    denials = (struct kube_denials){.notices = &notices, .pods = &pods};
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    kube_notices_clear(&notices);
    json_decref(pods.objects);
    event_base_free(api.loop);
    return 0;
}

static const json_t *pod(unsigned number)
{
    AUTO_FREE char *key = xasprintf("team/pod%u", number);
    const char *name = strchr(key, '/') + 1;

    if (!json_object_get(pods.objects, key))
        json_object_set_new(pods.objects, key,
                            json_pack("{s:{s:s, s:s, s:s}}", "metadata", "namespace", "team",
                                      "name", name, "uid", name));
    return json_object_get(pods.objects, key);
}

static bool add(enum kube_lane lane, unsigned number, unsigned destination, uint64_t now)
{
    AUTO_FREE char *key = xasprintf("to %u", destination);
    const struct kube_report report = {lane,
                                       pod(number),
                                       "Warning",
                                       "Reason",
                                       key,
                                       key,
                                       lane == KUBE_LANE_STATES ? NULL : "others",
                                       1};

    return kube_backlog_add(backlog, &report, now);
}

static struct kube_entry *write_next(uint64_t now)
{
    uint64_t due_ns;
    struct kube_entry *entry = kube_backlog_take(backlog, now, &due_ns);

    if (entry) {
        entry->written = entry->count;
        entry->is_in_flight = false;
    }
    return entry;
}

static unsigned write_all(uint64_t now)
{
    unsigned writes = 0;

    while (write_next(now))
        writes++;
    return writes;
}

static void test_repeats_are_one_event_with_a_count(void **state)
{
    uint64_t due_ns;

    (void)state;
    add(KUBE_LANE_DENIALS, 0, 0, START_NS);
    assert_int_equal(write_all(START_NS), 1);
    for (int i = 0; i < 999; i++)
        add(KUBE_LANE_DENIALS, 0, 0, START_NS + 1);
    assert_null(kube_backlog_take(backlog, START_NS + 1, &due_ns));
    assert_int_equal(due_ns, START_NS + 10 * NS_PER_SECOND);
    assert_int_equal(write_next(due_ns)->count, 1000);
    assert_null(kube_backlog_take(backlog, due_ns, &due_ns));
    assert_int_equal(due_ns, 0);
}

static void test_a_scan_is_a_few_events_that_count_it_all(void **state)
{
    unsigned events = 0, total = 0;

    (void)state;
    for (unsigned i = 0; i < 60000; i++)
        add(KUBE_LANE_DENIALS, 0, i, START_NS);
    for (const struct kube_entry *entry; (entry = write_next(START_NS)); events++)
        total += entry->count;
    assert_int_equal(events, 6);
    assert_int_equal(total, 60000);
}

static unsigned flood_for_ten_minutes(enum kube_lane lane, unsigned pod_count)
{
    unsigned writes = 0;

    for (unsigned second = 0; second <= 600; second++) {
        for (unsigned i = 0; i < pod_count * 12; i++)
            add(lane, i % pod_count, second * 1000 + i, START_NS + second * NS_PER_SECOND);
        writes += write_all(START_NS + second * NS_PER_SECOND);
    }
    return writes;
}

static void test_a_pod_has_its_limits(void **state)
{
    (void)state;
    assert_int_equal(flood_for_ten_minutes(KUBE_LANE_DENIALS, 1), 6 + 600 / 60);
}

static void test_a_node_has_its_limits(void **state)
{
    (void)state;
    assert_int_equal(flood_for_ten_minutes(KUBE_LANE_DENIALS, 20), 100 + 600 / 10);
}

static void test_denials_hold_up_no_request_and_no_other_pod(void **state)
{
    const uint64_t now = START_NS + 600 * NS_PER_SECOND;

    (void)state;
    flood_for_ten_minutes(KUBE_LANE_DENIALS, 20);
    add(KUBE_LANE_REQUESTS, 0, 7, now);
    assert_int_equal(write_next(now)->lane, KUBE_LANE_REQUESTS);
    add(KUBE_LANE_DENIALS, 99, 7, now);
    assert_null(write_next(now));
    assert_string_equal(json_text(kube_entry_object(write_next(now + 10 * NS_PER_SECOND)), "name"),
                        "pod99");
}

static void test_a_state_that_finds_no_room_is_told_so(void **state)
{
    (void)state;
    for (unsigned i = 0; i < 10; i++)
        assert_true(add(KUBE_LANE_STATES, 0, i, START_NS));
    assert_false(add(KUBE_LANE_STATES, 0, 10, START_NS));
    assert_int_equal(write_all(START_NS), 10);
    assert_true(add(KUBE_LANE_STATES, 0, 10, START_NS));
}

/* The message of the Event that a line of the trail leads to, or NULL. */
static const char *message_for(const char *head, const char *rest)
{
    AUTO_FREE char *line = xasprintf(
        "{\"schema\":1,%s,\"labels\":{\"incidental\":\"x\",\"pod_uid\":\"pod0\"},\"pod\":\"pod0\",\"namespace\":\"team\",%s}",
        head, rest);

    pod(0);
    kube_denials_take(&denials, line);

    const struct kube_entry *entry = write_next(clock_ns(CLOCK_BOOTTIME));
    return entry ? entry->message : NULL;
}

#define DECISION(verdict, reason, layer)                                                           \
    "\"type\":\"decision\",\"verdict\":\"" verdict "\",\"reason\":\"" reason                       \
    "\",\"layer\":\"" layer "\""

static void test_what_an_event_says(void **state)
{
    (void)state;
    assert_string_equal(
        message_for(DECISION("deny", "no-rule", "dns"),
                    "\"name\":\"a.test\",\"suggestion\":\"a.test\""),
        "denied lookup of a.test: no rule allows it; to permit it, add: allow a.test");
    assert_string_equal(
        message_for(DECISION("ask", "ask", "dns"), "\"name\":\"b.test\",\"request_id\":\"0123\""),
        "lookup of b.test waits for approval; to permit it: kubectl egressctl approve -n team 0123");
    assert_null(message_for(DECISION("allow", "rule", "dns"), "\"name\":\"c.test\""));
    assert_null(message_for(DECISION("deny", "no-rule", "dns"),
                            "\"name\":\"d.test\",\"incidental\":\"quiet\""));
    kube_denials_take(&denials, "{\"pod\":\"pod0\",\"request_id\":\"");
}

static void test_a_workloads_text_is_escaped_and_cut_and_has_no_query(void **state)
{
    (void)state;
    assert_string_equal(
        message_for(
            DECISION("deny", "no-rule", "http"),
            "\"method\":\"POST\",\"url\":\"https://a.test/x?key=hush\",\"tool\":\"hush\",\"verb\":\"call\",\"detail\":\"hush\",\"suggestion\":\"POST https://a.test/x?key=hush\""),
        "denied POST https://a.test/x: no rule allows it");

    AUTO_FREE char *rest =
        xasprintf("\"method\":\"GET\",\"url\":\"https://a.test/\\u001b[2J\\n\\u202e%09000d\"", 0);
    const char *message = message_for(DECISION("deny", "no-rule", "http"), rest);

    assert_in_range(strlen(message), 100, 400);
    for (const char *c = message; *c; c++)
        assert_in_range(*c, ' ', '~');
}

static void test_an_answered_request_is_taken_back(void **state)
{
    (void)state;
    pod(0);
    kube_denials_take(
        &denials, "{\"schema\":1," DECISION(
                      "ask", "ask",
                      "dns") ",\"pod\":\"pod0\",\"namespace\":\"team\",\"request_id\":\"0123\"}");
    assert_int_equal(backlog->size[KUBE_LANE_REQUESTS], 1);
    assert_null(message_for("\"type\":\"approval\"", "\"request_id\":\"0123\""));
}

static void test_retry_after_pauses_all(void **state)
{
    const uint64_t before = clock_ns(CLOCK_BOOTTIME);
    char body[] = "{}";

    (void)state;
    assert_int_equal(
        kube_notices_settle(&notices, 0,
                            &(struct http_response){.status = 404, .body = body, .size = 2}, NULL),
        -ENOENT);
    assert_int_equal(notices.paused_until_ns, 0);
    assert_int_equal(
        kube_notices_settle(
            &notices, 0,
            &(struct http_response){.status = 429, .body = body, .size = 2, .retry_after = 300},
            NULL),
        -EAGAIN);
    assert_true(notices.paused_until_ns >= before + 300 * NS_PER_SECOND);
    kube_notices_raise(&notices, KUBE_LOCKED_DOWN, pod(0), "locked down");
    event_base_loop(api.loop, EVLOOP_ONCE);
    assert_null(notices.transfer);
    assert_int_equal(backlog->size[KUBE_LANE_STATES], 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_repeats_are_one_event_with_a_count),
        TEST(test_a_scan_is_a_few_events_that_count_it_all),
        TEST(test_a_pod_has_its_limits),
        TEST(test_a_node_has_its_limits),
        TEST(test_denials_hold_up_no_request_and_no_other_pod),
        TEST(test_a_state_that_finds_no_room_is_told_so),
        TEST(test_what_an_event_says),
        TEST(test_a_workloads_text_is_escaped_and_cut_and_has_no_query),
        TEST(test_an_answered_request_is_taken_back),
        TEST(test_retry_after_pauses_all),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
