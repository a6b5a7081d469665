/* Held requests, from the relay's asks.c over a socket to the daemon's held.c. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/escape.h"
#include "daemon/audit.h"
#include "daemon/controls/held.h"
#include "daemon/intake/decisions.h"
#include "policy_text.h"
#include "workers/relay/announce.h"
#include "workers/relay/control.h"
#include "workers/relay/gate.h"

static struct world {
    struct event_base *loop;
    struct message_channel *to_daemon, *to_relay;
    struct sandbox_slot slot;
    struct sandbox sandbox;
    size_t waits, expiries, approvals, refusals;
    const char *why;
} world;

struct event_base *gate_loop(void)
{
    return world.loop;
}

struct message_channel *control_channel(void)
{
    return world.to_daemon;
}

void control_on_daemon(void (*greet)(void))
{
    (void)greet;
}

struct sandbox *sandboxes_first(void)
{
    return &world.sandbox;
}

void audit_log(const struct sandbox *sandbox, struct record *record)
{
    (void)sandbox;
    world.expiries += record->type == RECORD_EXPIRY;
}

int audit_flush(void)
{
    return 0;
}

void decisions_report_request(struct sandbox *sandbox, struct record *record,
                              const struct process *process, bool by_kernel, const char *rule)
{
    (void)sandbox, (void)process, (void)by_kernel, (void)rule;
    world.waits += record->verdict == VERDICT_ASK;
}

static int in_relay(void *context, struct message *message)
{
    (void)context;
    return asks_receive(message);
}

static int in_daemon(void *context, struct message *message)
{
    (void)context;
    return held_receive(&world.sandbox, world.to_relay, message);
}

static void on_failure(void *context, int code)
{
    (void)context;
    fail_msg("a channel failed with %d", code);
}

static void on_done(void *context, enum ask_outcome outcome, const char *why)
{
    (void)context;
    world.approvals += outcome == ASK_APPROVED;
    world.refusals += outcome == ASK_REFUSED;
    world.why = why;
}

static int set_up(void **state)
{
    struct message_handler handler = {.limits = {RELAY_BATCH_MAX, 0}, .failed = on_failure};
    int fds[2];

    (void)state;
    world = (struct world){.loop = event_base_new()};
    world.slot.denial_budget = (struct budget){.interval_ns = 1, .burst = 1000};
    world.sandbox.slot.pinned = &world.slot;
    world.sandbox.generation.policy = policy_from_text("ask write https://a.test\nallow b.test\n");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds) < 0)
        return -1;
    handler.receive = in_relay;
    world.to_daemon = message_channel_open(world.loop, fds[0], &handler);
    handler.receive = in_daemon;
    world.to_relay = message_channel_open(world.loop, fds[1], &handler);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    held_drop(&world.sandbox);
    policy_free(world.sandbox.generation.policy);
    message_channel_close(world.to_daemon);
    message_channel_close(world.to_relay);
    event_base_free(world.loop);
    return 0;
}

static void settle(void)
{
    event_base_loop(world.loop, EVLOOP_NONBLOCK);
}

static struct head_field field_at(const void *fields, size_t index)
{
    const char *const *pair = (const char *const *)fields + 2 * index;

    return (struct head_field){pair[0], pair[1], strlen(pair[0]), strlen(pair[1])};
}

static const struct site site = {.name = "a.test", .to = {.port = 443}, .form = FORM_TLS};
static const struct head head = {(const char *[]){"accept", "*/*"}, 1, field_at};
static const struct ask_subject post = {.site = &site,
                                        .method = "POST",
                                        .path = "/a?key=value&word",
                                        .head = &head,
                                        .body = "hello",
                                        .size = 5,
                                        .grant = "POST https://a.test/a"};

static struct ask *start(const struct ask_subject *subject)
{
    const char *why;
    struct ask *ask = ask_start(subject, on_done, NULL, &why);

    settle();
    return ask;
}

static void answer(const char *id, bool is_yes)
{
    const struct relay_ask_note note = ask_note_of(id, is_yes);

    assert_int_equal(asks_receive(MESSAGE_OF(RELAY_MESSAGE_ANSWER, note)), 0);
}

/* As if from a relay that was taken over. */
static int receive(const struct message *message, size_t size)
{
    CLEANUP(message_clear)
    struct message copy = {.type = message->type,
                           .size = size,
                           .data = memcpy(xcalloc(size + 1, 1), message->data, size)};

    return in_daemon(NULL, &copy);
}

static void test_the_first_answer_stands_and_is_for_one_request(void **state)
{
    AUTO_FREE char *first = xstrdup(ask_id(start(&post))), *second = xstrdup(ask_id(start(&post)));

    (void)state;
    assert_string_not_equal(first, second);
    assert_string_equal(held_find(&world.sandbox, first)->event_url, "https://a.test/a?key=&");
    answer(first, false);
    answer(first, true);
    settle();
    answer(first, true);
    settle();
    assert_int_equal(world.refusals, 1);
    assert_int_equal(world.approvals, 0);
    assert_false(held_find(&world.sandbox, second)->has_ended);

    answer(second, true);
    answer(second, true);
    settle();
    assert_int_equal(world.approvals, 1);
}

static int find_timer(const struct event_base *loop, const struct event *event, void *found)
{
    (void)loop;
    if (event_get_fd(event) < 0)
        *(const struct event **)found = event;
    return 0;
}

static void test_one_that_no_one_answers_is_refused(void **state)
{
    struct event *timer = NULL;

    (void)state;
    assert_non_null(start(&post));
    event_base_foreach_event(world.loop, find_timer, &timer);
    event_active(timer, EV_TIMEOUT, 0);
    settle();
    assert_int_equal(world.refusals, 1);
    assert_non_null(strstr(world.why, "Do not retry"));
    assert_int_equal(held_first(&world.sandbox)->end, ASK_END_EXPIRED);
    assert_int_equal(world.expiries, 1);
}

static void test_a_flood_displaces_nothing_and_is_logged_at_a_limited_rate(void **state)
{
    struct ask *all[ASKS_MAX];

    (void)state;
    world.slot.denial_budget.interval_ns = UINT32_MAX;
    all[0] = start(&post);
    for (size_t i = 0; i < 1000; i++)
        ask_cancel(start(&post));
    assert_in_range(world.waits, ASKS_MAX, 200);
    for (size_t i = 1; i < ASKS_MAX; i++)
        assert_non_null(all[i] = start(&post));
    assert_null(start(&post));
    assert_true(held_is_open(&world.sandbox, held_find(&world.sandbox, ask_id(all[0]))));

    CLEANUP(message_clear) struct message extra = announce(&post);

    assert_int_equal(receive(&extra, extra.size), -EBADMSG);
    for (size_t i = 0; i < ASKS_MAX; i++)
        ask_cancel(all[i]);
}

static void test_a_relay_is_offered_no_grant_for_another_site(void **state)
{
    static const struct site plain = {.name = "b.test", .to = {.port = 443}, .form = FORM_TLS};
    static const struct {
        const struct site *site;
        const char *grant;
        bool is_kept;
    } examples[] = {
        {&site, "POST https://a.test/a", true},
        {&site, "a.test", false},
        {&site, "@internet", false},
        {&site, "POST https://*.test/a", false},
        {&site, "POST https://a.test:22/a", false},
        {&site, "POST https://a.test.example/a", false},
        {&site, "POST https://a.test/a\nallow @internet", false},
        {&plain, "POST https://b.test/a", false},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
        struct ask_subject subject = post;

        subject.site = examples[i].site;
        subject.grant = examples[i].grant;

        struct ask *ask = start(&subject);

        assert_int_equal(held_find(&world.sandbox, ask_id(ask))->grant != NULL,
                         examples[i].is_kept);
        ask_cancel(ask);
    }
}

static void test_a_damaged_announcement_is_refused_or_has_another_id(void **state)
{
    CLEANUP(message_clear) struct message message = announce(&post);
    char id[REQUEST_ID_SIZE], *bytes = (char *)message.data;

    (void)state;
    announcement_id(&message, id);
    for (size_t i = 0; i < message.size; i++) {
        assert_int_equal(receive(&message, i), -EBADMSG);
        bytes[i] = (char)~bytes[i];
        receive(&message, message.size);
        bytes[i] = (char)~bytes[i];
        assert_null(held_find(&world.sandbox, id));
        held_drop(&world.sandbox);
    }

    const struct relay_ask_note end = ask_note_of(id, ASK_END_LEFT),
                                odd = ask_note_of(id, ASK_ENDS);

    assert_int_equal(receive(MESSAGE_OF(RELAY_MESSAGE_ASK_END, end), sizeof(end)), -EBADMSG);
    assert_int_equal(receive(&message, message.size), 0);
    assert_int_equal(receive(&message, message.size), -EBADMSG);
    assert_int_equal(receive(MESSAGE_OF(RELAY_MESSAGE_ASK_END, odd), sizeof(odd)), -EBADMSG);
    assert_int_equal(receive(MESSAGE_OF(RELAY_MESSAGE_ASK_END, end), sizeof(end)), 0);
    assert_int_equal(receive(MESSAGE_OF(RELAY_MESSAGE_ASK_END, end), sizeof(end)), -EBADMSG);
}

static void test_escaped_bytes_come_back(void **state)
{
    static const char bytes[] = "a\0\xff\xc3\xa9\\x41\\n\\\xff\xe2\x82";
    AUTO_FREE char *text = escape_bytes(bytes, sizeof(bytes) - 1);

    (void)state;
    assert_string_equal(text, "a\\x00\\xff\xc3\xa9\\x5cx41\\n\\\\xff\\xe2\\x82");
    assert_int_equal(escape_undo(text), sizeof(bytes) - 1);
    assert_memory_equal(text, bytes, sizeof(bytes));
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_the_first_answer_stands_and_is_for_one_request),
        TEST(test_one_that_no_one_answers_is_refused),
        TEST(test_a_flood_displaces_nothing_and_is_logged_at_a_limited_rate),
        TEST(test_a_relay_is_offered_no_grant_for_another_site),
        TEST(test_a_damaged_announcement_is_refused_or_has_another_id),
        cmocka_unit_test(test_escaped_bytes_come_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
