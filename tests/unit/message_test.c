/* The framing between our processes, from a peer that is well-behaved and from one that is not. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <cmocka.h>

#include "base/cleanup.h"
#include "base/message.h"

#define COUNT 300

static char payload[100000];

struct received {
    uint32_t count;
    int failure;
};

static size_t size_of(uint32_t number)
{
    return number % 7 ? number : sizeof(payload);
}

static int check(void *context, struct message *message)
{
    struct received *received = context;

    assert_int_equal(message->type, received->count++);
    assert_int_equal(message->size, size_of(message->type));
    assert_memory_equal(message->data, payload, message->size);
    assert_int_equal(message->fd_count, message->type % 3 > 0);
    if (message->fd_count) {
        eventfd_t value;

        assert_int_equal(eventfd_read(message->fds[0], &value), 0);
        assert_int_equal(value, message->type);
    }
    return 0;
}

static void note_failure(void *context, int code)
{
    ((struct received *)context)->failure = code;
}

static void descriptors_stay_with_their_messages_through_a_full_socket(void **state)
{
    struct event_base *loop = event_base_new();
    struct received received = {0};
    const struct message_handler handler = {
        &received, {sizeof(payload), 1}, check, note_failure, 0};
    int pair[2];

    (void)state;
    for (size_t i = 0; i < sizeof(payload); i++)
        payload[i] = (char)(i % 251);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);

    struct message_channel *from = message_channel_open(loop, pair[0], &handler);
    struct message_channel *to = message_channel_open(loop, pair[1], &handler);

    for (uint32_t i = 0; i < COUNT; i++) {
        AUTO_CLOSE int fd = eventfd(i, EFD_NONBLOCK);

        message_channel_queue(from, &(struct message){i, size_of(i), payload, i % 3 > 0, &fd});
        message_channel_flush(from);
    }
    assert_true(message_channel_unsent(from) > 0);
    while (received.count < COUNT && !received.failure)
        event_base_loop(loop, EVLOOP_ONCE);
    assert_int_equal(received.failure, 0);
    message_channel_close(from);
    event_base_loop(loop, EVLOOP_ONCE);
    assert_int_equal(received.failure, -EPIPE);
    message_channel_close(to);
    event_base_free(loop);
}

static int pass(const struct message *sent, struct message_limits limits)
{
    CLEANUP(message_clear) struct message message = {0};
    int pair[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    assert_int_equal(message_send(pair[0], sent), 0);

    const int result = message_receive(pair[1], limits, &message);

    close(pair[0]);
    close(pair[1]);
    return result;
}

static void a_message_past_the_limits_is_refused_and_leaves_no_descriptor(void **state)
{
    const struct message message = {1, 8, payload, 2, (int[]){STDERR_FILENO, STDERR_FILENO}};
    int before = 0, after = 0;

    (void)state;
    for (int fd = 0; fd < 64; fd++)
        before += fcntl(fd, F_GETFD) >= 0;
    assert_int_equal(pass(&message, (struct message_limits){8, 2}), 0);
    assert_int_equal(pass(&message, (struct message_limits){7, 2}), -EBADMSG);
    assert_int_equal(pass(&message, (struct message_limits){8, 1}), -EBADMSG);
    assert_int_equal(pass(&message, (struct message_limits){8, 0}), -EBADMSG);
    for (int fd = 0; fd < 64; fd++)
        after += fcntl(fd, F_GETFD) >= 0;
    assert_int_equal(after, before);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(descriptors_stay_with_their_messages_through_a_full_socket),
        cmocka_unit_test(a_message_past_the_limits_is_refused_and_leaves_no_descriptor),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
