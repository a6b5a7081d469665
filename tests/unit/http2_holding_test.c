/* The relay's HTTP/2 where the gate holds a request, edits it or filters its reply. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <nghttp2/nghttp2.h>
#include <sys/param.h>
#include <zlib.h>

#include "relay_harness.h"
#include "workers/relay/http2.h"

#define STREAMS 4
#define LARGE ((size_t)3 << 20)
#define LAST (&harness.judged[harness.judged_count - 1])

/* What an end has got on a stream, and has yet to send there. */
struct stream_log {
    char head[256];
    struct buffer got, to_send;
    bool has_ended, is_reset, sends_end;
};

/* Played by nghttp2. */
static struct end {
    nghttp2_session *session;
    struct peer *peer;
    struct stream_log streams[STREAMS];
} client, server;

static char large[LARGE];

void gate_refuse_site(const struct site *site, enum reason reason, unsigned status, const char *why,
                      struct refusal *refusal)
{
    (void)site, (void)reason, (void)status, (void)refusal;
    fail_msg("%s", why);
}

static struct stream_log *log_of(struct end *end, int32_t id)
{
    assert_in_range(id / 2, 0, STREAMS - 1);
    return &end->streams[id / 2];
}

/* NOLINTNEXTLINE(readability-function-size): the parameters are nghttp2's. */
static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                     void *end)
{
    struct stream_log *log = log_of(end, frame->hd.stream_id);
    const size_t used = strlen(log->head);

    (void)session, (void)name_length, (void)value_length;
    if (strcmp((const char *)name, ":scheme") != 0 && strcmp((const char *)name, ":authority") != 0)
        snprintf(log->head + used, sizeof(log->head) - used, "%s=%s%s ", name, value,
                 flags & NGHTTP2_NV_FLAG_NO_INDEX ? "(unindexed)" : "");
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *end)
{
    (void)session, (void)flags;
    buffer_append(&log_of(end, id)->got, data, size);
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *end)
{
    struct stream_log *log = log_of(end, frame->hd.stream_id);

    (void)session;
    log->is_reset |= frame->hd.type == NGHTTP2_RST_STREAM;
    log->has_ended |=
        frame->hd.type <= NGHTTP2_HEADERS && frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    return 0;
}

static ssize_t offer_data(nghttp2_session *session, int32_t id, uint8_t *buffer, size_t room,
                          uint32_t *flags, nghttp2_data_source *source, void *end)
{
    struct stream_log *log = log_of(end, id);
    const size_t size = MIN(room, buffer_size(&log->to_send));

    (void)session, (void)source;
    memcpy(buffer, buffer_data(&log->to_send), size);
    buffer_consume(&log->to_send, size);
    if (log->sends_end && !buffer_size(&log->to_send))
        *flags = NGHTTP2_DATA_FLAG_EOF;
    return size || log->sends_end ? (ssize_t)size : NGHTTP2_ERR_DEFERRED;
}

static void close_end(struct end *end)
{
    nghttp2_session_del(end->session);
    for (size_t i = 0; i < STREAMS; i++) {
        buffer_clear(&end->streams[i].got);
        buffer_clear(&end->streams[i].to_send);
    }
    *end = (struct end){0};
}

static void open_end(struct end *end, struct peer *peer)
{
    nghttp2_session_callbacks *callbacks;

    close_end(end);
    end->peer = peer;
    nghttp2_session_callbacks_new(&callbacks);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    (end == &client ? nghttp2_session_client_new : nghttp2_session_server_new)(&end->session,
                                                                               callbacks, end);
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_submit_settings(end->session, NGHTTP2_FLAG_NONE, NULL, 0);
}

static bool turn(struct end *end)
{
    struct peer *peer = end->peer;
    const size_t news = peer->size - peer->seen;
    const uint8_t *data;
    bool has_sent = false;

    assert_int_equal(nghttp2_session_mem_recv(end->session, (uint8_t *)peer_news(peer), news),
                     news);
    for (ssize_t size; (size = nghttp2_session_mem_send(end->session, &data)) > 0; has_sent = true)
        peer_send(peer, data, size);
    return news || has_sent;
}

static void settle(void)
{
    for (bool has_moved = true; has_moved;) {
        harness_settle();
        if (server.peer != &harness.servers[harness.server_count - 1])
            open_end(&server, &harness.servers[harness.server_count - 1]);
        has_moved = turn(&client);
        has_moved |= turn(&server);
    }
}

static void start(void)
{
    const struct site site = harness_site("a.test", FORM_TLS);

    harness_clear();
    close_end(&server);
    http2_serve(peer_open(&harness.client), harness_open_server(), &site, NULL);
    open_end(&client, &harness.client);
    settle();
}

static nghttp2_nv field(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0};
}

static void post(const char *path)
{
    const nghttp2_nv fields[] = {field(":method", "POST"), field(":scheme", "https"),
                                 field(":authority", "a.test"), field(":path", path),
                                 field("key", "placeholder")};

    nghttp2_submit_request(client.session, NULL, fields, ARRAY_SIZE(fields),
                           &(nghttp2_data_provider){.read_callback = offer_data}, NULL);
    settle();
}

static void reply(int32_t id, const char *status, nghttp2_nv other)
{
    const nghttp2_nv fields[] = {field(":status", status), other};

    nghttp2_submit_response(server.session, id, fields, ARRAY_SIZE(fields),
                            &(nghttp2_data_provider){.read_callback = offer_data});
    settle();
}

static void send_bytes(struct end *end, int32_t id, const void *data, size_t size, bool is_last)
{
    buffer_append(&log_of(end, id)->to_send, data, size);
    log_of(end, id)->sends_end = is_last;
    nghttp2_session_resume_data(end->session, id);
    settle();
}

static void say(struct end *end, int32_t id, const char *text, bool is_last)
{
    send_bytes(end, id, text, strlen(text), is_last);
}

static void assert_whole(struct end *end, int32_t id, const void *data, size_t size)
{
    const struct stream_log *log = log_of(end, id);

    assert_int_equal(buffer_size(&log->got), size);
    assert_memory_equal(buffer_data(&log->got), data, size);
    assert_true(log->has_ended);
}

static void answer(struct judged *judged, bool is_yes)
{
    assert_true(harness_answer(judged, is_yes));
    settle();
}

static void a_held_body_passes_every_window(void **state)
{
    (void)state;
    start();
    post("/hold");
    send_bytes(&client, 1, large, LARGE - 1, false);
    assert_int_equal(buffer_size(&LAST->held), LARGE - 1);
    assert_string_equal(log_of(&server, 1)->head, "");
    send_bytes(&client, 1, large + LARGE - 1, 1, true);
    assert_whole(&server, 1, large, LARGE);

    post("/start");
    send_bytes(&client, 3, large, LARGE, true);
    assert_whole(&server, 3, large, LARGE);

    post("/hold");
    say(&client, 5, "denied", true);
    assert_whole(&client, 5, "{}", 2);
    assert_string_equal(log_of(&server, 5)->head, "");
}

static void one_waits_while_its_server_serves_another_and_leaves(void **state)
{
    (void)state;
    start();
    post("/wait");
    send_bytes(&client, 1, large, LARGE, true);
    post("/");
    say(&client, 3, "", true);
    reply(1, "200", field("a", "b"));
    say(&server, 1, "other", true);
    assert_whole(&client, 3, "other", 5);

    peer_close(server.peer);
    settle();
    assert_false(harness.client.has_ended);
    answer(harness.judged, true);
    assert_int_equal(harness.server_count, 2);
    assert_whole(&server, 1, large, LARGE);
    reply(1, "200", field("a", "b"));
    send_bytes(&server, 1, large, LARGE, true);
    assert_whole(&client, 1, large, LARGE);
}

static void a_client_that_leaves_ends_the_wait(void **state)
{
    (void)state;
    start();
    post("/wait");
    say(&client, 1, "hi", true);
    assert_non_null(LAST->open);
    nghttp2_submit_rst_stream(client.session, NGHTTP2_FLAG_NONE, 1, NGHTTP2_CANCEL);
    settle();
    assert_null(LAST->open);
}

static void a_key_goes_in_and_never_comes_back(void **state)
{
    const nghttp2_nv trailer = field("b", "SECRET");

    (void)state;
    start();
    post("/secret");
    say(&client, 1, "", true);
    assert_string_equal(log_of(&server, 1)->head,
                        ":method=POST :path=/secret key=first(unindexed) signature=signed ");
    reply(1, "200", field("a", "SECRET"));
    say(&server, 1, "event\n", false);
    assert_int_equal(buffer_size(&log_of(&client, 1)->got), 6);
    say(&server, 1, "SECRET.", false);
    nghttp2_submit_trailer(server.session, 1, &trailer, 1);
    settle();
    assert_whole(&client, 1, "event\n******.", 13);
    assert_string_equal(log_of(&client, 1)->head, ":status=200 a=****** b=****** ");
}

static void a_compressed_reply_grows_as_its_client_reads(void **state)
{
    uLongf size = compressBound(LARGE);
    AUTO_FREE Bytef *deflated = xcalloc(1, size);

    (void)state;
    assert_int_equal(compress(deflated, &size, (Bytef *)large, LARGE), Z_OK);
    start();
    post("/secret");
    say(&client, 1, "", true);
    reply(1, "200", field("content-encoding", "deflate"));
    harness.client.is_deaf = true;
    send_bytes(&server, 1, deflated, size, true);
    peer_close(server.peer);
    harness.client.is_deaf = false;
    settle();
    assert_string_equal(log_of(&client, 1)->head, ":status=200 ");
    assert_whole(&client, 1, large, LARGE);

    start();
    post("/secret");
    reply(1, "200", field("content-encoding", "deflate"));
    send_bytes(&server, 1, deflated, size - 1, true);
    assert_true(log_of(&client, 1)->is_reset);
    assert_false(log_of(&client, 1)->has_ended);
}

static void a_401_is_repeated_with_the_new_value(void **state)
{
    (void)state;
    start();
    post("/rotate");
    say(&client, 1, "abc", false);
    reply(1, "401", field("a", "b"));
    say(&server, 1, "no", true);
    say(&client, 1, "def", true);
    answer(LAST, true);
    assert_true(log_of(&server, 1)->is_reset);
    assert_non_null(strstr(log_of(&server, 3)->head, "key=second"));
    assert_whole(&server, 3, "abcdef", 6);
    reply(3, "200", field("c", "d"));
    say(&server, 3, "yes", true);
    assert_string_equal(log_of(&client, 1)->head, ":status=200 c=d ");
    assert_whole(&client, 1, "yes", 3);

    post("/rotate");
    say(&client, 3, "", true);
    reply(5, "401", field("a", "SECRET"));
    say(&server, 5, "bad SECRET", true);
    answer(LAST, false);
    assert_string_equal(log_of(&client, 3)->head, ":status=401 a=****** ");
    assert_whole(&client, 3, "bad ******", 10);
}

static int fill(void **state)
{
    (void)state;
    for (size_t i = 0; i < LARGE; i++)
        large[i] = (char)('a' + i / 1000 % 26);
    return 0;
}

static void a_farewell_is_scrubbed(void **state)
{
    static const char words[] = "bad key SECRET";

    (void)state;
    start();
    post("/secret");
    nghttp2_submit_goaway(server.session, NGHTTP2_FLAG_NONE, 1, NGHTTP2_PROTOCOL_ERROR,
                          (const uint8_t *)words, strlen(words));
    settle();
    assert_non_null(memmem(harness.client.got, harness.client.size, "bad key ******", 14));
}

static int clear(void **state)
{
    (void)state;
    harness_clear();
    close_end(&client);
    close_end(&server);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_held_body_passes_every_window),
        cmocka_unit_test(one_waits_while_its_server_serves_another_and_leaves),
        cmocka_unit_test(a_client_that_leaves_ends_the_wait),
        cmocka_unit_test(a_key_goes_in_and_never_comes_back),
        cmocka_unit_test(a_compressed_reply_grows_as_its_client_reads),
        cmocka_unit_test(a_401_is_repeated_with_the_new_value),
        cmocka_unit_test(a_farewell_is_scrubbed),
    };

    return cmocka_run_group_tests(tests, fill, clear);
}
