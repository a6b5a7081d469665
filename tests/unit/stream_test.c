/* The relay's streams, over loopback. Each wait ends only if the stream's edge really comes. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/cleanup.h"
#include "workers/relay/gate.h"
#include "workers/relay/stream.h"

static struct event_base *loop;
static struct stream *stream;
static int peer;
static bool is_ready;

struct event_base *gate_loop(void)
{
    return loop;
}

static void note_ready(void *context)
{
    (void)context;
    is_ready = true;
}

static void await_ready(void)
{
    for (is_ready = false; !is_ready;)
        event_base_loop(loop, EVLOOP_ONCE);
}

static int connect_pair(void **state)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *any = (struct sockaddr *)&address;
    socklen_t size = sizeof(address);
    AUTO_CLOSE const int listener = socket(AF_INET, SOCK_STREAM, 0);

    (void)state;
    peer = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, any, size) < 0 || listen(listener, 1) < 0 ||
        getsockname(listener, any, &size) < 0 || connect(peer, any, size) < 0)
        return -1;
    stream = stream_open(accept4(listener, NULL, NULL, SOCK_NONBLOCK));
    stream_watch(stream, note_ready, NULL);
    await_ready();
    return 0;
}

static int close_pair(void **state)
{
    (void)state;
    stream_reset(TAKE_PTR(stream));
    closep(&peer);
    return 0;
}

static void reset_peer(void)
{
    setsockopt(peer, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    close(TAKE_FD(peer));
}

static ssize_t peek(const char **data)
{
    ssize_t size;

    while ((size = stream_peek(stream, data)) == -EAGAIN)
        await_ready();
    return size;
}

static void expect_input(const char *text, ssize_t end)
{
    const char *data;

    for (ssize_t size; *text; text += size) {
        size = peek(&data);
        assert_in_range(size, 1, strlen(text));
        assert_memory_equal(data, text, size);
        stream_consume(stream, size);
    }
    assert_int_equal(peek(&data), end);
}

static void a_fin_behind_a_short_read_is_seen(void **state)
{
    char reply[3] = "";

    (void)state;
    send(peer, "last", 4, 0);
    shutdown(peer, SHUT_WR);
    expect_input("last", 0);
    stream_write(stream, "ok", 2);
    stream_shutdown(stream);
    assert_int_equal(recv(peer, reply, sizeof(reply), MSG_WAITALL), 2);
}

static void a_reset_behind_a_short_read_is_no_orderly_end(void **state)
{
    (void)state;
    send(peer, "last", 4, 0);
    reset_peer();
    while (!stream_failure(stream))
        await_ready();
    expect_input("last", -ECONNRESET);
}

static void a_reset_after_a_fin_leaves_the_end_orderly(void **state)
{
    (void)state;
    send(peer, "last", 4, 0);
    shutdown(peer, SHUT_WR);
    reset_peer();
    while (!stream_failure(stream))
        await_ready();
    expect_input("last", 0);
}

/* A read stops short at the urgent byte. */
static void urgent_data_stalls_nothing(void **state)
{
    const char *data;

    (void)state;
    send(peer, "a!", 2, MSG_OOB);
    send(peer, "b", 1, 0);
    for (const char *next = "ab"; *next; next++) {
        assert_true(peek(&data) > 0);
        assert_int_equal(*data, *next);
        stream_consume(stream, 1);
    }
}

static size_t fill(void)
{
    size_t written = 0;

    for (uint32_t number = 0; !stream_is_full(stream); number++, written += sizeof(number))
        stream_write(stream, &number, sizeof(number));
    return written;
}

static void a_close_delivers_all_to_a_peer_that_goes_on_sending(void **state)
{
    const size_t size = fill();
    AUTO_FREE uint32_t *numbers = malloc(size + 1);
    size_t received = 0;

    (void)state;
    send(peer, "unread", 6, 0);
    stream_close(TAKE_PTR(stream));
    for (ssize_t got = 1; got; received += got > 0 ? got : 0) {
        event_base_loop(loop, EVLOOP_NONBLOCK);
        send(peer, "more", 4, MSG_NOSIGNAL | MSG_DONTWAIT);
        got = recv(peer, (char *)numbers + received, size + 1 - received, MSG_DONTWAIT);
        assert_true(got >= 0 || errno == EAGAIN);
    }
    assert_int_equal(received, size);
    for (uint32_t i = 0; i < size / sizeof(i); i++)
        assert_true(numbers[i] == i);
}

static void a_full_stream_hears_of_a_reset(void **state)
{
    (void)state;
    fill();
    reset_peer();
    while (!stream_failure(stream))
        await_ready();
    assert_false(stream_is_full(stream));
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, connect_pair, close_pair)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_fin_behind_a_short_read_is_seen),
        TEST(a_reset_behind_a_short_read_is_no_orderly_end),
        TEST(a_reset_after_a_fin_leaves_the_end_orderly),
        TEST(urgent_data_stalls_nothing),
        TEST(a_close_delivers_all_to_a_peer_that_goes_on_sending),
        TEST(a_full_stream_hears_of_a_reset),
    };

    alarm(120);
    loop = event_base_new();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
