/* The relay's HTTP/1, byte for byte, between a client and a server that the test plays. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "relay_harness.h"
#include "workers/relay/connection.h"
#include "workers/relay/fields.h"
#include "workers/relay/http1.h"

#define CLIENT (&harness.client)
#define SERVER (&harness.servers[harness.server_count - 1])
#define LAST (&harness.judged[harness.judged_count - 1])

#define HOST "Host: a.test\r\n"
#define GET "GET / HTTP/1.1\r\n" HOST
#define POST "POST / HTTP/1.1\r\n" HOST
#define CHUNKED "Transfer-Encoding: chunked\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define EMPTY OK "Content-Length: 0\r\n\r\n"
#define WEBSOCKET "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
#define SWITCH "HTTP/1.1 101 Switching Protocols\r\n"
#define AUTHORIZATION "Proxy-Authorization: " HARNESS_PROXY_AUTHORIZATION "\r\n"

#define assert_news(peer, text) assert_string_equal(peer_news(peer), text)
#define assert_has(text, part)                                                                     \
    do {                                                                                           \
        const char *whole_ = (text);                                                               \
        if (!strstr(whole_, part))                                                                 \
            fail_msg("no \"%s\" in \"%s\"", part, whole_);                                         \
    } while (0)

/* The second is NULL if the text passes unchanged. */
struct pair {
    const char *in, *out;
};

static struct site tunnel_site;

void connection_start(struct stream *client, const struct site *site)
{
    tunnel_site = *site;
    http1_serve_plain(client, site);
}

static void start(void)
{
    const struct site site = harness_site("a.test", FORM_TLS);

    harness_clear();
    http1_serve(peer_open(CLIENT), harness_open_server(), &site, NULL);
}

static void start_plain(void)
{
    const struct site site = harness_site("", FORM_HTTP);

    harness_clear();
    http1_serve_plain(peer_open(CLIENT), &site);
}

static void start_proxy(void)
{
    harness_clear();
    http1_serve_proxy(peer_open(CLIENT), &(struct process){.pid = 7});
}

static void say(struct peer *peer, const char *text)
{
    peer_send(peer, text, strlen(text));
}

static void spell(struct peer *peer, const char *text)
{
    for (; *text; text++)
        peer_send(peer, text, 1);
}

static void (*const ways[])(struct peer *peer, const char *text) = {say, spell};

static void pass(struct peer *from, struct peer *to, const char *text)
{
    say(from, text);
    assert_news(to, text);
}

static void assert_refused(unsigned status, const char *reason, const char *cause)
{
    AUTO_FREE char *line = xasprintf("HTTP/1.1 %u ", status);
    AUTO_FREE char *field = xasprintf("\r\nEgressctl-Reason: %s\r\n", reason);
    const char *reply = peer_news(CLIENT);

    assert_has(reply, cause);
    assert_has(reply, field);
    assert_ptr_equal(strstr(reply, line), reply);
}

static void requests_are_written_anew(void **state)
{
    static const struct pair pairs[] = {
        {"GET /@a%2fb/../c;d?e=\\ HTTP/1.1\r\nx-B: 1\r\nhOST: A.test.:443\r\nX-b: 2\r\nE: \r\n\r\n",
         NULL},
        {"GET /caf\xc3\xa9?\xff HTTP/1.1\r\n" HOST "Cookie: \x01\x7f\xff\r\n\r\n", NULL},
        {"Version-Control.0123456789012345 / HTTP/1.1\r\n" HOST "\r\n", NULL},
        {"OPTIONS * HTTP/1.1\r\n" HOST "\r\n", NULL},
        {POST "Content-Length: 3\r\n\r\nabc", NULL},
        {POST CHUNKED "\r\n3\r\nabc\r\na\r\n0123456789\r\n0\r\nSum: 1\r\n\r\n", NULL},
        {"\r\nGET  / HTTP/1.2\nHost:a.test \t\nE:\n\n", GET "E: \r\n\r\n"},
        {"GET hTTps://A.test:443?q HTTP/1.1\r\n" HOST "\r\n", "GET /?q HTTP/1.1\r\n" HOST "\r\n"},
        {"GET https://a.test HTTP/1.1\r\n\r\n", GET "\r\n"},
        {"GET / HTTP/1.0\r\n\r\n", "GET / HTTP/1.0\r\n" HOST "\r\n"},
        {POST "Content-Length: 010\r\n\r\n", POST "Content-Length: 10\r\n\r\n"},
        {POST CHUNKED "\r\n01;a=\"b\"\r\nx\r\n00\r\n\r\n", POST CHUNKED "\r\n1\r\nx\r\n0\r\n\r\n"},
        {POST "Transfer_Encoding: chunked\r\nContent_Length: 1\r\n\r\n", POST "\r\n"},
        {GET "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n\r\n",
         GET "\r\n"},
        {GET "Connection: TE,upgrade\r\nUpgrade: websocket\r\nUpgrade: TLS/1.0\r\n\r\n",
         GET "Connection: TE\r\n\r\n"},
    };

    (void)state;
    for (size_t i = 0; i < 2 * ARRAY_SIZE(pairs); i++) {
        start();
        ways[i % 2](CLIENT, pairs[i / 2].in);
        assert_news(CLIENT, "");
        assert_news(SERVER, pairs[i / 2].out ?: pairs[i / 2].in);
        assert_false(LAST->open->is_upgrade);
    }
}

static void ambiguous_requests_go_nowhere(void **state)
{
    static const struct pair pairs[] = {
        {POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\nx", "Duplicate Content-Length"},
        {POST "Content-Length: 1, 1\r\n\r\nx", "Content-Length"},
        {POST "Content-Length: +1\r\n\r\nx", "Content-Length"},
        {POST "Content-Length:\r\n\r\n", "Content-Length"},
        {POST "Content-Length: 18446744073709551615\r\n\r\n", "too large"},
        {POST "Content-Length: 1\r\n" CHUNKED "\r\n", "Transfer-Encoding"},
        {POST "Transfer-Encoding:\r\nContent-Length: 1\r\n\r\nx", "Transfer-Encoding"},
        {POST "Transfer-Encoding: gzip, chunked\r\n\r\n", "Transfer-Encoding"},
        {POST "Transfer-Encoding: \vchunked\r\n\r\n", "Transfer-Encoding"},
        {POST CHUNKED CHUNKED "\r\n", "Transfer-Encoding"},
        {"POST / HTTP/1.0\r\n" HOST CHUNKED "\r\n", "HTTP/1.0"},
        {POST "Connection: close, content-length\r\n\r\n", "Connection names"},
        {GET HOST "\r\n", "more than one Host"},
        {"GET / HTTP/1.1\r\n\r\n", "no Host"},
        {"GET / HTTP/1.1\r\nHost: a.test b.test\r\n\r\n", "Host is not"},
        {"GET / HTTP/1.1\r\nHost: a.test:65979\r\n\r\n", "Host is not"},
        {GET "A: 1\r\n Content-Length: 1\r\n\r\n", "folded"},
        {GET "A: \rxTransfer-Encoding: chunked\r\n\r\n", "bare CR"},
        {GET "Content-Length : 1\r\n\r\n", "before its colon"},
        {GET "Connection x: 1\r\n\r\n", "no valid name"},
        {GET ": 1\r\n\r\n", "no valid name"},
        {GET "A\r\n\r\n", "no valid name"},
        {GET "A\x80: 1\r\n\r\n", "token"},
        {"GET https://b.test/ HTTP/1.1\r\n" HOST "\r\n", "different servers"},
        {"GET https://a.test:1/ HTTP/1.1\r\nHost: a.test:2\r\n\r\n", "different servers"},
        {"GET https://b.test@a.test/ HTTP/1.1\r\n" HOST "\r\n", "user name"},
        {"GET http://a.test/ HTTP/1.1\r\n" HOST "\r\n", "https://"},
        {"GET *a HTTP/1.1\r\n" HOST "\r\n", "neither a path"},
        {"GET /a\tb HTTP/1.1\r\n" HOST "\r\n", "request line"},
        {"GET /a b HTTP/1.1\r\n" HOST "\r\n", "request line"},
        {"GET /\r\n\r\n", "not an HTTP/1"},
        {"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "not an HTTP/1"},
        {"CONNECT a.test:443 HTTP/1.1\r\n" HOST "\r\n", "tunnel"},
        {POST CHUNKED "\r\n1\nx\r\n0\r\n\r\n", "bare LF"},
        {POST CHUNKED "\r\n1;a\rb\r\nx\r\n0\r\n\r\n", "bare CR"},
        {POST CHUNKED "\r\n1\r\nxy\r\n0\r\n\r\n", "after chunk"},
        {POST CHUNKED "\r\n0x1\r\nx\r\n0\r\n\r\n", "chunk size"},
        {POST CHUNKED "\r\n\r\n", "chunk size"},
        {POST CHUNKED "\r\n10000000000000001\r\nx\r\n", "overflow"},
        {POST CHUNKED "\r\n0\r\nHost: b.test\r\n\r\n", "trailer"},
        {POST CHUNKED "\r\n0\r\nContent-Length: 1\r\n\r\n", "trailer"},
        {POST CHUNKED "\r\n0\r\nX_HTTP_Method: PUT\r\n\r\n", "trailer"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        start();
        say(CLIENT, pairs[i].in);
        assert_refused(400, "malformed", pairs[i].out);
        assert_news(SERVER, "");
        assert_true(CLIENT->has_ended && SERVER->has_ended);
        assert_int_equal(harness.judged_count, 1);
        assert_int_equal(LAST->last.status, 400);
    }
}

static void heads_have_limits(void **state)
{
    AUTO_FREE char *filler = memset(xcalloc(HEAD_MAX_BYTES + 1, 1), 'a', HEAD_MAX_BYTES);

    (void)state;
    start();
    say(CLIENT, "GET /");
    say(CLIENT, filler);
    assert_refused(414, "malformed", "128 KiB");

    start();
    say(CLIENT, GET "A: ");
    say(CLIENT, filler);
    assert_refused(431, "malformed", "128 KiB");

    for (int extra = 0; extra < 2; extra++) {
        start();
        say(CLIENT, GET "A: ");
        say(CLIENT, filler + HEAD_MAX_BYTES / 2);
        for (int i = 2; i < HEAD_MAX_FIELDS + extra; i++)
            say(CLIENT, "\r\nA: 1");
        say(CLIENT, "\r\n\r\n");
        assert_int_equal(SERVER->size == 0, extra);
    }
    assert_refused(431, "malformed", "1000");
}

static int note_timer(const struct event_base *loop, const struct event *event, void *timer)
{
    (void)loop;
    if (event_pending(event, EV_TIMEOUT, NULL))
        *(const struct event **)timer = event;
    return 0;
}

static struct event *find_timer(void)
{
    struct event *timer = NULL;

    event_base_foreach_event(gate_loop(), note_timer, &timer);
    return timer;
}

static void only_an_unfinished_head_has_a_deadline(void **state)
{
    (void)state;
    start();
    spell(CLIENT, POST "Content-Length: 2\r\n\r\na");
    assert_null(find_timer());
    say(CLIENT, "b");
    pass(SERVER, CLIENT, EMPTY);
    assert_null(find_timer());

    say(CLIENT, GET);
    event_active(find_timer(), EV_TIMEOUT, 0);
    harness_settle();
    assert_refused(408, "malformed", "not finished");
}

static void each_pipelined_request_is_judged(void **state)
{
    (void)state;
    start();
    say(CLIENT,
        GET "\r\n"
            "POST /denied HTTP/1.1\r\n" HOST "Content-Length: 32\r\n\r\n" GET "\r\n"
            "HEAD / HTTP/1.1\r\nHost: b.test\r\n\r\n"
            "GET / HTTP/1.1\r\nHost: a.test:444\r\n\r\n" GET "X.HTTP_method: PUT\r\n\r\n" GET
            "X-Rewrite-URL: /\r\n\r\n" POST "Content-Length: 0\r\n\r\n");
    assert_news(SERVER, GET "\r\n");
    say(SERVER, "HTTP/1.1 302 Found\r\nLocation: /b\r\nContent-Length: 2\r\n\r\nab");
    assert_news(SERVER, POST "Content-Length: 0\r\n\r\n");
    assert_has(CLIENT->got, "\r\n\r\nabHTTP/1.1 403 Forbidden\r\nEgressctl-Reason: no-rule\r\n"
                            "Content-Type: text/plain\r\nContent-Length: 8\r\n\r\nno rule\nHTTP/");
    assert_null(strstr(CLIENT->got, "b.test"));

    const struct judged *judged = harness.judged;

    assert_int_equal(harness.judged_count, 7);
    assert_string_equal(judged[0].location, "/b");
    assert_true(judged[0].last.status == 302 && judged[0].last.received_bytes == 2);
    assert_true(judged[1].last.has_body && judged[1].last.status == 403);
    assert_true(judged[2].reason == REASON_WRONG_NAME && judged[3].reason == REASON_WRONG_NAME);
    assert_true(judged[4].last.has_override && judged[5].last.has_path_override);
    assert_false(judged[6].open->has_body);
}

static void a_body_that_a_server_may_not_read_ends_its_connection(void **state)
{
    (void)state;
    start();
    say(CLIENT, GET "Content-Length: 32\r\n" WEBSOCKET GET "\r\n");
    assert_news(SERVER, GET "Content-Length: 32\r\nConnection: close\r\n\r\n" GET "\r\n");
    say(SERVER, EMPTY);
    assert_news(CLIENT, OK "Content-Length: 0\r\nConnection: close\r\n\r\n");
    assert_true(CLIENT->has_ended && SERVER->has_ended);
}

static void replies_pass_as_curl_would_take_them(void **state)
{
    static const struct pair pairs[] = {
        {OK "set-cookie: a\r\nB: \r\nSet-Cookie: c\r\nContent-Length: 1\r\n\r\nx", NULL},
        {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: <a>\r\n\r\n" EMPTY, NULL},
        {"HTTP/1.1 204 No Content\r\n\r\n", NULL},
        {"HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n", NULL},
        {"HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 0\r\n\r\n", NULL},
        {OK CHUNKED "\r\n1\r\na\r\n2\r\nbc\r\n0\r\nSum: 1\r\n\r\n", NULL},
        {"HTTP/1.1 204 \r\nContent-Length: 9\r\n" CHUNKED "\r\n", "HTTP/1.1 204 \r\n\r\n"},
        {"\r\nHTTP/1.1 999\nA : 1\n\t2\nB C: 1\nD: a\rb\nContent-Length: 0\t\n\n\r\n",
         "HTTP/1.1 999 \r\nA: 1\t2\r\nD: a b\r\nContent-Length: 0\r\n\r\n"},
        {OK "Content-Length: 0\r\nContent-Length: 0\r\nTransfer-Encoding: identity\r\n\r\n", EMPTY},
        {OK "Content-Length: 9\r\n" CHUNKED "\r\n1  \nx\n0; a\r\nContent-Length: 9\r\n\r\n",
         OK CHUNKED "\r\n1\r\nx\r\n0\r\n\r\n"},
    };

    (void)state;
    for (size_t i = 0; i < 2 * ARRAY_SIZE(pairs); i++) {
        start();
        pass(CLIENT, SERVER, GET "\r\n");
        ways[i % 2](SERVER, pairs[i / 2].in);
        assert_news(CLIENT, pairs[i / 2].out ?: pairs[i / 2].in);
        pass(CLIENT, SERVER, "HEAD / HTTP/1.1\r\n" HOST "\r\n");
        pass(SERVER, CLIENT, OK "Content-Length: 5\r\n\r\n");
        assert_null(LAST->open);
    }
}

static void bad_replies_become_502(void **state)
{
    static const char *const replies[] = {
        "SSH-2.0-x\r\n",
        "HTTP/1.1 20 OK\r\n\r\n",
        OK "Content-Length: 1\r\nContent-Length: 2\r\n\r\n",
        OK "Content-Length: -1\r\n\r\n",
        SWITCH WEBSOCKET,
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(replies); i++) {
        start();
        say(CLIENT, GET "\r\n");
        say(SERVER, replies[i]);
        assert_refused(502, "bad-reply", "reply");
        assert_true(CLIENT->has_ended && SERVER->has_ended);
    }

    start();
    say(CLIENT, GET "\r\n");
    for (int i = 0; i < 1001; i++)
        say(SERVER, "HTTP/1.1 102 Processing\r\n\r\n");
    assert_has(CLIENT->got, "HTTP/1.1 502 ");

    start();
    say(CLIENT, GET "\r\n" GET "\r\n");
    say(SERVER, EMPTY EMPTY);
    assert_news(CLIENT, EMPTY);
    assert_news(SERVER, GET "\r\n");
    assert_true(CLIENT->has_ended);
}

static void closes_reach_the_other_side(void **state)
{
    (void)state;
    start();
    pass(CLIENT, SERVER, GET "\r\n");
    peer_shutdown(CLIENT);
    assert_true(SERVER->has_ended);
    pass(SERVER, CLIENT, "HTTP/1.0 200 OK\r\n\r\nall");
    assert_false(CLIENT->has_ended);
    peer_shutdown(SERVER);
    assert_true(CLIENT->has_ended);

    /* While idle, and just as a request arrives: either way the client may try again. */
    for (int asks = 0; asks < 2; asks++) {
        start();
        pass(CLIENT, SERVER, GET "\r\n");
        pass(SERVER, CLIENT, EMPTY);
        pass(CLIENT, SERVER, asks ? GET "\r\n" : "");
        peer_close(SERVER);
        assert_news(CLIENT, "");
        assert_true(CLIENT->has_ended);
    }

    start();
    pass(CLIENT, SERVER, GET "\r\n");
    pass(SERVER, CLIENT, OK CHUNKED "\r\n1\r\na\r\n");
    peer_close(SERVER);
    assert_news(CLIENT, "");
    assert_true(CLIENT->has_ended);
}

static void an_old_client_gets_no_chunks(void **state)
{
    (void)state;
    start();
    say(CLIENT, "GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");
    say(SERVER, "HTTP/1.1 100 Continue\r\n\r\n" OK CHUNKED "\r\n1\r\na\r\n0\r\nA: 1\r\n\r\n");
    assert_news(CLIENT, OK "Connection: close\r\n\r\na");
    assert_true(CLIENT->has_ended);
}

static void both_directions_move_at_once(void **state)
{
    (void)state;
    start();
    pass(CLIENT, SERVER, POST "Expect: 100-continue\r\n" CHUNKED "\r\n");
    pass(SERVER, CLIENT, "HTTP/1.1 100 Continue\r\n\r\n" OK CHUNKED "\r\n");
    pass(CLIENT, SERVER, "4\r\npi");
    pass(SERVER, CLIENT, "4\r\npong\r\n");
    pass(SERVER, CLIENT, "0\r\n\r\n");
    pass(CLIENT, SERVER, "ng\r\n0\r\n\r\n" GET "\r\n");
    assert_int_equal(harness.judged[0].last.sent_bytes, 4);

    /* This server would take the body for a request. */
    start();
    pass(CLIENT, SERVER, POST "Expect: 100-continue\r\nContent-Length: 32\r\n\r\n");
    say(SERVER, "HTTP/1.1 401 No\r\nContent-Length: 0\r\n\r\n");
    say(CLIENT, GET "\r\n");
    assert_news(CLIENT, "HTTP/1.1 401 No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
    assert_news(SERVER, "");
}

static void a_slow_reader_holds_the_sender_back(void **state)
{
    const size_t size = 8 << 20;
    AUTO_FREE char *body = xcalloc(size, 1);

    (void)state;
    start();
    pass(CLIENT, SERVER, POST "Content-Length: 8388608\r\n\r\n");
    pass(SERVER, CLIENT, OK "Content-Length: 8388608\r\n\r\n");
    for (int up = 0; up < 2; up++) {
        struct peer *from = up ? CLIENT : SERVER, *to = up ? SERVER : CLIENT;

        to->is_deaf = true;

        const size_t sent = peer_send(from, body, size);

        assert_in_range(sent, 1, size / 4);
        to->is_deaf = false;
        harness_settle();
        peer_send(from, body, size - sent);
        assert_int_equal(to->size - to->seen, size);
    }
    assert_null(LAST->open);
}

static void the_gate_can_stop_a_request(void **state)
{
    (void)state;
    start();
    harness.upload_cap = 2;
    pass(CLIENT, SERVER, POST CHUNKED "\r\n2\r\nab\r\n");
    say(CLIENT, "0\r\nA: 1\r\n\r\n");
    assert_refused(403, "upload-cap", "cap");
    assert_news(SERVER, "");
    assert_true(SERVER->has_ended);

    start();
    say(CLIENT, GET "\r\n");
    LAST->open->cut(LAST->open);
    harness_settle();
    assert_true(CLIENT->has_ended && SERVER->has_ended && !LAST->open);
}

static void bytes_are_copied_only_after_a_101(void **state)
{
    (void)state;
    start();
    harness.upload_cap = 6;
    say(CLIENT, GET WEBSOCKET "early");
    assert_news(SERVER, GET WEBSOCKET);
    assert_true(LAST->open->is_upgrade);
    pass(SERVER, CLIENT, SWITCH WEBSOCKET "hello");
    assert_news(SERVER, "early");
    peer_shutdown(SERVER);
    assert_true(CLIENT->has_ended);
    pass(CLIENT, SERVER, "1");
    say(CLIENT, "2");
    assert_news(SERVER, "");
    assert_true(SERVER->has_ended && LAST->last.status == 101);

    start();
    say(CLIENT, GET WEBSOCKET "GET /denied HTTP/1.1\r\n" HOST "\r\n");
    say(SERVER, EMPTY);
    assert_news(SERVER, GET WEBSOCKET);
    assert_int_equal(LAST->last.status, 403);

    start();
    say(CLIENT, GET WEBSOCKET);
    say(SERVER, SWITCH "Upgrade: h2c\r\n\r\n");
    assert_refused(502, "bad-reply", "not asked for");
}

static void with_no_server_an_allowed_request_learns_why(void **state)
{
    const struct site site = harness_site("a.test", FORM_TLS);

    (void)state;
    harness_clear();
    http1_serve(peer_open(CLIENT), NULL, &site,
                &(struct refusal){.status = 502, .reason = "bad-certificate", .text = "old"});
    say(CLIENT, "GET /denied HTTP/1.1\r\n" HOST "\r\n");
    assert_refused(403, "no-rule", "no rule");
    say(CLIENT, GET "\r\n");
    assert_refused(502, "bad-certificate", "old");

    /* A client that tries again must get a new try at the server. */
    assert_true(CLIENT->has_ended);
}

static void each_plain_request_names_its_site(void **state)
{
    static const struct pair hosts[] = {
        {"Host: B.test.:1\r\n", "b.test"},
        {"Host: [2001:db8::1]:80\r\n", "2001:db8::1"},
        {"", ""},
    };

    (void)state;
    start_plain();
    say(CLIENT, "GET / HTTP/1.1\r\nHost: denied.test\r\n\r\n");
    assert_refused(403, "no-rule", "no rule");
    say(CLIENT, "GET / HTTP/1.1\r\nHost: down.test\r\n\r\n");
    assert_refused(502, "unreachable", "no way");
    assert_int_equal(harness.server_count, 0);
    for (size_t i = 0; i < 2 * ARRAY_SIZE(hosts); i++) {
        AUTO_FREE char *request = xasprintf("GET / HTTP/1.1\r\n%s\r\n", hosts[i / 2].in);

        say(CLIENT, request);
        assert_int_equal(harness.server_count, i / 2 + 1);
        assert_news(SERVER, request);
        assert_string_equal(LAST->site.name, hosts[i / 2].out);
        pass(SERVER, CLIENT, EMPTY);
    }
    assert_true(harness.servers[0].has_ended);
    say(CLIENT, "\x01\x02");
    assert_refused(400, "no-name", "not an HTTP/1");

    start_plain();
    say(CLIENT, GET "Content-Length: x\r\n\r\n");
    assert_refused(400, "malformed", "Content-Length");
    assert_string_equal(LAST->site.name, "a.test");
}

static void the_proxys_password_never_comes_back(void **state)
{
    static const struct pair replies[] = {
        {"HTTP/1.1 407 No\r\n\r\n" AUTHORIZATION, "HTTP/1.1 502 "},
        {"HTTP/1.1 503 No\r\nX-Squid-Error: ERR_DNS_FAIL 0\r\n\r\n" AUTHORIZATION, "ERR_DNS_FAIL"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(replies); i++) {
        start_plain();
        harness.has_proxy = true;
        say(CLIENT, "GET /a HTTP/1.1\r\nHost: a.test:1\r\nproxy-authorization: mine\r\n\r\n");
        assert_news(SERVER,
                    "GET http://a.test/a HTTP/1.1\r\nHost: a.test:1\r\n" AUTHORIZATION "\r\n");
        say(SERVER, replies[i].in);
        assert_has(CLIENT->got, replies[i].out);
        assert_null(strstr(CLIENT->got, HARNESS_PROXY_AUTHORIZATION));
    }

    start_plain();
    harness.has_proxy = true;
    say(CLIENT, "trace / HTTP/1.1\r\n" HOST "\r\n");
    assert_refused(403, "malformed", "TRACE");
    assert_int_equal(harness.server_count, 0);

    start_plain();
    harness.has_proxy = true;
    say(CLIENT, GET WEBSOCKET);
    assert_true(LAST->site.needs_tunnel);
    assert_news(SERVER, GET WEBSOCKET);
}

static void it_stands_in_for_the_proxy(void **state)
{
    (void)state;
    start_proxy();
    say(CLIENT, "GET http://denied.test/ HTTP/1.1\r\n\r\n");
    assert_refused(403, "no-rule", "no address for denied.test");
    say(CLIENT, "GET http://a.test:81/ HTTP/1.1\r\nProxy-Connection: keep-alive\r\n\r\n");
    assert_news(SERVER, "GET / HTTP/1.1\r\nHost: a.test:81\r\n\r\n");
    assert_true(LAST->site.asked_proxy && LAST->site.to.port == 81 && LAST->site.process.pid == 7);
    pass(SERVER, CLIENT, EMPTY);

    say(CLIENT, "CONNECT A.test:81 HTTP/1.0\r\n\r\n" GET "\r\n");
    assert_news(CLIENT, "HTTP/1.1 200 Connection established\r\n\r\n");
    assert_string_equal(tunnel_site.name, "a.test");
    assert_true(tunnel_site.form == FORM_ANY && tunnel_site.to.address.bytes[12] == 192);
    assert_int_equal(harness.server_count, 2);
    assert_news(SERVER, GET "\r\n");
    pass(SERVER, CLIENT, EMPTY);
    say(CLIENT, "GET / HTTP/1.1\r\nHost: b.test\r\n\r\n");
    assert_refused(403, "wrong-name", "b.test");

    start_proxy();
    say(CLIENT, "CONNECT a.test:22 HTTP/1.1\r\n\r\n");
    assert_refused(403, "no-rule", "no rule");
    start_proxy();
    say(CLIENT, "CONNECT a.test HTTP/1.1\r\n\r\n");
    assert_refused(400, "malformed", "host and port");
    start_proxy();
    say(CLIENT, GET "\r\n");
    assert_refused(400, "malformed", "whole http:// URL");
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
        cmocka_unit_test(requests_are_written_anew),
        cmocka_unit_test(ambiguous_requests_go_nowhere),
        cmocka_unit_test(heads_have_limits),
        cmocka_unit_test(only_an_unfinished_head_has_a_deadline),
        cmocka_unit_test(each_pipelined_request_is_judged),
        cmocka_unit_test(a_body_that_a_server_may_not_read_ends_its_connection),
        cmocka_unit_test(replies_pass_as_curl_would_take_them),
        cmocka_unit_test(bad_replies_become_502),
        cmocka_unit_test(closes_reach_the_other_side),
        cmocka_unit_test(an_old_client_gets_no_chunks),
        cmocka_unit_test(both_directions_move_at_once),
        cmocka_unit_test(a_slow_reader_holds_the_sender_back),
        cmocka_unit_test(the_gate_can_stop_a_request),
        cmocka_unit_test(bytes_are_copied_only_after_a_101),
        cmocka_unit_test(with_no_server_an_allowed_request_learns_why),
        cmocka_unit_test(each_plain_request_names_its_site),
        cmocka_unit_test(the_proxys_password_never_comes_back),
        cmocka_unit_test(it_stands_in_for_the_proxy),
    };

    return cmocka_run_group_tests(tests, NULL, clear);
}
