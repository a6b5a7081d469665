#include "platform/kube/shipping.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <sys/param.h>

#include "base/clock.h"

#define POLL_NS (100 * NS_PER_MS)
#define STALLED_NS (10 * NS_PER_MS)
#define SLICE_NS (5 * NS_PER_MS)
#define LAST_LINE_MS 1000

#define CURSOR_DIGITS 20

/* One write of a fixed size, so that it is whole whenever the agent dies. */
static int save_cursor(const struct kube_shipping *shipping, uint64_t seq)
{
    char text[CURSOR_DIGITS + 1];

    snprintf(text, sizeof(text), "%0*" PRIu64, CURSOR_DIGITS, seq);
    return pwrite(shipping->cursor, text, CURSOR_DIGITS, 0) < 0 ? -errno : 0;
}

/*
 * The daemon shares the descriptor, which must therefore go on blocking. A pipe that polls writable
 * takes PIPE_BUF bytes without that.
 */
static bool send_line(struct kube_shipping *shipping, int patience_ms)
{
    while (evbuffer_get_length(shipping->line)) {
        struct pollfd output = {shipping->output, POLLOUT, 0};

        if (poll(&output, 1, patience_ms) != 1 || output.revents != POLLOUT ||
            evbuffer_write_atmost(shipping->line, shipping->output, PIPE_BUF) <= 0)
            return false;
        shipping->is_torn = evbuffer_get_length(shipping->line) > 0;
        if (!shipping->is_torn)
            save_cursor(shipping, eventreader_seq(shipping->reader));
    }
    return true;
}

static bool take_line(struct kube_shipping *shipping)
{
    const uint64_t last = eventreader_seq(shipping->reader);
    const char *line = eventreader_next(shipping->reader);

    if (!line)
        return false;
    if (last && eventreader_seq(shipping->reader) > last + 1)
        log_message("the events %" PRIu64 " to %" PRIu64
                    " were deleted before standard output took them",
                    last + 1, eventreader_seq(shipping->reader) - 1);
    evbuffer_add_printf(shipping->line, "{\"node\":\"%s\",%s\n", shipping->node, line + 1);
    return true;
}

/* Returns how long to wait for the next turn. */
static uint64_t ship(struct kube_shipping *shipping)
{
    const uint64_t until_ns = clock_ns(CLOCK_BOOTTIME) + SLICE_NS;

    do {
        if (!evbuffer_get_length(shipping->line) && !take_line(shipping))
            return POLL_NS;
        if (!send_line(shipping, 0))
            return STALLED_NS;
    } while (clock_ns(CLOCK_BOOTTIME) < until_ns);
    return 0;
}

static void on_turn(evutil_socket_t fd, short what, void *context)
{
    struct kube_shipping *shipping = context;
    const struct timeval pause = clock_timeval(ship(shipping));

    (void)fd, (void)what;
    evtimer_add(shipping->timer, &pause);
}

int kube_shipping_start(struct kube_shipping *shipping, struct event_base *loop, const char *trail,
                        const char *cursor, struct error *error)
{
    AUTO_CLOSE int fd = open(cursor, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    CLEANUP(eventreader_closep) struct eventreader *end = NULL;
    char text[CURSOR_DIGITS + 1] = "";

    if (fd < 0)
        return error_errno(error, -errno, "cannot open %s", cursor);

    int result = eventreader_open(trail, EVENTREADER_END, &end, error);
    if (result < 0)
        return result;

    /* A trail that was deleted, or lost its end with the power, uses those numbers again. */
    const uint64_t saved =
        read(fd, text, CURSOR_DIGITS) == CURSOR_DIGITS ? strtoull(text, NULL, 10) : UINT64_MAX;
    const uint64_t seq = MIN(saved, eventreader_seq(end));

    if (seq == eventreader_seq(end))
        shipping->reader = TAKE_PTR(end);
    else if ((result = eventreader_open(trail, seq, &shipping->reader, error)) < 0)
        return result;
    shipping->cursor = TAKE_FD(fd);
    result = save_cursor(shipping, seq);
    if (result < 0)
        log_message("cannot write %s: %s", cursor, strerror(-result));
    shipping->line = evbuffer_new();
    shipping->timer = evtimer_new(loop, on_turn, shipping);
    evtimer_add(shipping->timer, &(struct timeval){0});
    return 0;
}

/* What is left goes to the next agent, whose log outlasts this one's. */
void kube_shipping_stop(struct kube_shipping *shipping)
{
    if (!shipping->reader)
        return;
    if (shipping->is_torn)
        send_line(shipping, LAST_LINE_MS);
    event_free(shipping->timer);
    evbuffer_free(shipping->line);
    eventreader_close(TAKE_PTR(shipping->reader));
    closep(&shipping->cursor);
}
