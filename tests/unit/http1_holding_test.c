/* The relay's HTTP/1 where the gate holds a request, edits it or filters its reply. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <zlib.h>

#include "relay_harness.h"
#include "workers/relay/connection.h"
#include "workers/relay/http1.h"

#define CLIENT (&harness.client)
#define SERVER (&harness.servers[harness.server_count - 1])
#define LAST (&harness.judged[harness.judged_count - 1])

#define TO " HTTP/1.1\r\nHost: a.test\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n"
#define SIGNED "signature: signed\r\n\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define EMPTY OK "Content-Length: 0\r\n\r\n"
#define UNAUTHORIZED "HTTP/1.1 401 No\r\nContent-Length: 3\r\n\r\nno\n"

#define assert_news(peer, text) assert_string_equal(peer_news(peer), text)

void connection_start(struct stream *client, const struct site *site)
{
    http1_serve_plain(client, site);
}

static void start(void)
{
    const struct site site = harness_site("a.test", FORM_TLS);

    harness_clear();
    http1_serve(peer_open(CLIENT), harness_open_server(), &site, NULL);
}

static void say(struct peer *peer, const char *text)
{
    peer_send(peer, text, strlen(text));
}

static void answer(bool is_yes)
{
    assert_true(harness_answer(LAST, is_yes));
    harness_settle();
}

static void nothing_goes_before_the_body_is_judged(void **state)
{
    (void)state;
    start();
    say(CLIENT, "POST /hold" TO "Content-Length: 6\r\n\r\nabc");
    assert_news(SERVER, "");
    say(CLIENT, "def");
    assert_news(SERVER, "POST /hold" TO "Content-Length: 6\r\n\r\nabcdef");
    say(SERVER, EMPTY);
    assert_news(CLIENT, EMPTY);

    say(CLIENT, "POST /hold" TO CHUNKED "\r\n3\r\nden\r\n3\r\nied\r\n0\r\n\r\n");
    assert_news(CLIENT, OK "Egressctl-Reason: no-rule\r\nContent-Type: application/json\r\n"
                           "Content-Length: 2\r\n\r\n{}");
    say(CLIENT, "POST /hold" TO CHUNKED "\r\n1\r\na\r\n0\r\nUnseen: yes\r\n\r\n");
    assert_non_null(strstr(peer_news(CLIENT), "it has trailers"));
    assert_news(SERVER, "");
}

static void the_rest_streams_behind_a_held_start(void **state)
{
    (void)state;
    start();
    say(CLIENT, "POST /start" TO CHUNKED "\r\n9\r\nfirst");
    assert_news(SERVER, "POST /start" TO CHUNKED "\r\n5\r\nfirst\r\n");
    say(CLIENT, "more\r\n0\r\n\r\n");
    assert_news(SERVER, "4\r\nmore\r\n0\r\n\r\n");
}

static void a_request_that_waited_has_a_new_server(void **state)
{
    (void)state;
    start();
    say(CLIENT, "PUT /wait" TO "Expect: 100-continue\r\nContent-Length: 2\r\n\r\n");
    assert_news(CLIENT, "HTTP/1.1 100 Continue\r\n\r\n");
    say(CLIENT, "hi");
    assert_true(SERVER->has_ended);
    assert_news(SERVER, "");
    answer(true);
    assert_int_equal(harness.server_count, 2);
    assert_non_null(strstr(peer_news(SERVER), "Content-Length: 2\r\n\r\nhi"));
    say(SERVER, EMPTY);
    assert_news(CLIENT, EMPTY);

    /* So has the one after a refusal. */
    say(CLIENT, "GET /wait" TO "\r\nGET /" TO "\r\n");
    answer(false);
    assert_non_null(strstr(peer_news(CLIENT), "rejected"));
    assert_int_equal(harness.server_count, 3);
    assert_news(SERVER, "GET /" TO "\r\n");
}

static void a_client_that_leaves_ends_the_wait(void **state)
{
    (void)state;
    start();
    say(CLIENT, "GET /wait" TO "\r\n");
    assert_non_null(LAST->open);
    peer_shutdown(CLIENT);
    assert_null(LAST->open);
}

static void every_part_of_a_reply_is_scrubbed(void **state)
{
    (void)state;
    start();
    say(CLIENT, "GET /secret" TO "Cookie: a\r\nKEY: placeholder\r\n\r\n");
    assert_news(SERVER, "GET /secret" TO "KEY: first\r\n" SIGNED);
    say(SERVER, "HTTP/1.1 103 SECRET\r\nA: SECRET\r\n\r\n" OK "Location: /SECRET\r\n" CHUNKED
                "\r\n7;SECRET\r\nSECRET.\r\n0\r\nB: SECRET\r\n\r\n");
    assert_news(CLIENT,
                "HTTP/1.1 103 ******\r\nA: ******\r\n\r\n" OK "Location: /******\r\n" CHUNKED
                "\r\n6\r\n******\r\n1\r\n.\r\n0\r\nB: ******\r\n\r\n");
    assert_string_equal(LAST->location, "/******");
}

static void a_reply_that_cannot_be_read_is_refused(void **state)
{
    static const char *const replies[] = {
        OK "Content-Encoding: br\r\nContent-Length: 6\r\n\r\nSECRET",
        OK "Content-Encoding: gzip\r\nContent-Encoding: gzip\r\n\r\nSECRET",
        OK "Transfer-Encoding: gzip, chunked\r\n\r\n6\r\nSECRET\r\n",
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(replies); i++) {
        start();
        say(CLIENT, "GET /secret" TO "\r\n");
        say(SERVER, replies[i]);
        assert_memory_equal(peer_news(CLIENT), "HTTP/1.1 502 ", 13);
    }
}

static void send_deflated(const void *text, size_t size, size_t cut)
{
    uLongf length = compressBound(size);
    AUTO_FREE Bytef *deflated = xcalloc(1, length);

    assert_int_equal(compress(deflated, &length, text, size), Z_OK);

    AUTO_FREE char *head =
        xasprintf(OK "Content-Encoding: deflate\r\nContent-Length: %lu\r\n\r\n", length - cut);

    say(CLIENT, "GET /secret" TO "\r\n");
    say(SERVER, head);
    peer_send(SERVER, deflated, length - cut);
}

static void a_compressed_reply_grows_as_its_client_reads(void **state)
{
    const size_t size = 16 << 20;
    AUTO_FREE char *zeros = xcalloc(1, size);

    (void)state;
    start();
    send_deflated("a SECRET.", 9, 0);
    assert_news(CLIENT, OK CHUNKED "\r\n8\r\na ******\r\n1\r\n.\r\n0\r\n\r\n");

    CLIENT->is_deaf = true;
    send_deflated(zeros, size, 0);
    assert_non_null(LAST->open);
    CLIENT->is_deaf = false;
    harness_settle();
    assert_null(LAST->open);
    assert_true(CLIENT->size > size);

    start();
    send_deflated("a SECRET.", 9, 1);
    assert_null(strstr(peer_news(CLIENT), "0\r\n\r\n"));
    assert_true(CLIENT->has_ended);
}

static void a_401_is_repeated_with_the_new_value(void **state)
{
    (void)state;
    start();
    say(CLIENT, "POST /rotate" TO "Key: placeholder\r\n" CHUNKED "\r\n6\r\nabc");
    say(SERVER, UNAUTHORIZED);
    say(CLIENT, "def\r\n0\r\n\r\n");
    answer(true);
    assert_news(SERVER, "POST /rotate" TO "Key: second\r\n" CHUNKED SIGNED
                        "3\r\nabc\r\n3\r\ndef\r\n0\r\n\r\n");
    assert_news(CLIENT, "");
    say(SERVER, UNAUTHORIZED);
    assert_news(CLIENT, UNAUTHORIZED);

    say(CLIENT, "GET /rotate" TO "\r\n");
    say(SERVER, UNAUTHORIZED);
    answer(false);
    assert_news(CLIENT, UNAUTHORIZED);
    assert_int_equal(harness.server_count, 2);
}

static int clear(void **state)
{
    (void)state;
    harness_clear();
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_goes_before_the_body_is_judged),
        cmocka_unit_test(the_rest_streams_behind_a_held_start),
        cmocka_unit_test(a_request_that_waited_has_a_new_server),
        cmocka_unit_test(a_client_that_leaves_ends_the_wait),
        cmocka_unit_test(every_part_of_a_reply_is_scrubbed),
        cmocka_unit_test(a_reply_that_cannot_be_read_is_refused),
        cmocka_unit_test(a_compressed_reply_grows_as_its_client_reads),
        cmocka_unit_test(a_401_is_repeated_with_the_new_value),
    };

    return cmocka_run_group_tests(tests, NULL, clear);
}
