#include "workers/relay/control.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/stamp.h"

#define SETUP_MAX_BYTES ((size_t)64 << 20)
#define FIRST_DAEMON_MS 10000

/* Under load the daemon is woken once in this time, and otherwise at once. */
#define FLUSH_INTERVAL_NS (10 * NS_PER_MS)
#define PROMPT_REFUSALS 16 /* in that time */
#define BATCH_BYTES ((size_t)32 * 1024)
#define WAITING_MAX_BYTES ((size_t)4 << 20)

struct batch {
    struct batch *prev, *next;
    size_t size, room;
    uint64_t count;
    char bytes[];
};

static struct {
    struct event_base *loop;
    int (*obey)(struct message *message);
    void (*greet)(void);
    struct message_channel *daemon;
    struct event *timer;
    uint64_t flushed_ns;
    unsigned refusals; /* since then */

    struct batch *waiting;
    size_t waiting_bytes;
    uint64_t sent;    /* or dropped */
    bool has_dropped; /* since the last hello, which is how the daemon learns of it */
} control;

static void say_hello(void)
{
    const struct relay_hello hello = {control.sent};

    control.has_dropped = false;
    relay_send(control.daemon, *MESSAGE_OF(RELAY_MESSAGE_HELLO, hello),
               (const char *[]){build_stamp}, 1, -1);
}

static void flush_later(uint64_t delay_ns)
{
    const struct timeval delay = clock_timeval(delay_ns);

    if (!evtimer_pending(control.timer, NULL))
        evtimer_add(control.timer, &delay);
}

/* A batch is handed over only when the last has left, so a daemon that dies takes little with it.
 */
bool control_flush(void)
{
    while (control.daemon && control.waiting && !message_channel_unsent(control.daemon)) {
        AUTO_FREE struct batch *batch = control.waiting;

        DL_DELETE(control.waiting, batch);
        control.waiting_bytes -= batch->room;
        control.sent += batch->count;
        message_channel_queue(control.daemon, &(struct message){.type = RELAY_MESSAGE_EVENTS,
                                                                .size = batch->size,
                                                                .data = batch->bytes});
        message_channel_flush(control.daemon);
    }
    if (control.daemon && control.has_dropped)
        say_hello();
    if (control.daemon && control.waiting)
        flush_later(FLUSH_INTERVAL_NS);
    return control.daemon && (control.waiting || message_channel_unsent(control.daemon));
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    control.flushed_ns = clock_ns(CLOCK_MONOTONIC_COARSE);
    control.refusals = 0;
    control_flush();
}

/* NULL when too much is waiting. */
static struct batch *batch_with_room(size_t size)
{
    struct batch *batch = control.waiting ? control.waiting->prev : NULL;
    const size_t room = size > BATCH_BYTES ? size : BATCH_BYTES;

    if (batch && batch->size + size <= batch->room)
        return batch;
    if (batch)
        control_flush();
    if (room > RELAY_BATCH_MAX || control.waiting_bytes > WAITING_MAX_BYTES)
        return NULL;
    batch = xreallocarray(NULL, sizeof(*batch) + room, 1);
    *batch = (struct batch){.room = room};
    control.waiting_bytes += room;
    DL_APPEND(control.waiting, batch);
    return batch;
}

void control_report(const struct relay_event *event, const char *const texts[EVENT_TEXTS])
{
    size_t size = sizeof(*event);

    for (size_t i = 0; i < EVENT_TEXTS; i++)
        size += strlen(texts[i] ?: "") + 1;
    size += -size % RELAY_EVENT_ALIGN;

    struct batch *batch = batch_with_room(size);
    if (batch) {
        char *out = mempcpy(memset(batch->bytes + batch->size, 0, size), event, sizeof(*event));

        for (size_t i = 0; i < EVENT_TEXTS; i++)
            out = stpcpy(out, texts[i] ?: "") + 1;
        batch->size += size;
        batch->count++;
    } else {
        control.sent++;
        control.has_dropped = true;
    }

    /* Before the client hears of it, since its next step may be `egressctl why`. */
    if (event->verdict == VERDICT_DENY && control.refusals++ < PROMPT_REFUSALS)
        control_flush();
    flush_later(clock_ns(CLOCK_MONOTONIC_COARSE) - control.flushed_ns < FLUSH_INTERVAL_NS
                    ? FLUSH_INTERVAL_NS
                    : 0);
}

struct message_channel *control_channel(void)
{
    return control.daemon;
}

void control_on_daemon(void (*greet)(void))
{
    control.greet = greet;
}

static int on_message(void *context, struct message *message)
{
    (void)context;
    return control.obey(message);
}

static void on_daemon_gone(void *context, int code)
{
    (void)context, (void)code;
    message_channel_close(TAKE_PTR(control.daemon));
}

static void on_daemon(evutil_socket_t listener, short what, void *context)
{
    const struct message_handler handler = {
        .limits = {SETUP_MAX_BYTES, 1}, .receive = on_message, .failed = on_daemon_gone};
    const int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    (void)what, (void)context;
    if (fd < 0)
        return;
    if (control.daemon)
        message_channel_close(control.daemon);
    control.daemon = message_channel_open(control.loop, fd, &handler);
    say_hello();
    if (control.greet)
        control.greet();
    control_flush();
}

bool control_await(int timeout_ms)
{
    /* A new daemon may have connected in this turn of the loop. */
    if (!control.daemon)
        on_daemon(RELAY_CONTROL_FD, EV_READ, NULL);
    return control.daemon && message_channel_await(control.daemon, timeout_ms);
}

int control_open(struct event_base *loop, int (*obey)(struct message *message), struct error *error)
{
    struct event *listener =
        event_new(loop, RELAY_CONTROL_FD, EV_READ | EV_PERSIST, on_daemon, NULL);

    control.loop = loop;
    control.obey = obey;
    control.timer = evtimer_new(loop, on_timer, NULL);
    if (!listener || !control.timer || event_add(listener, NULL) < 0)
        return error_set(error, -ENOMEM, "cannot listen for the daemon");
    poll(&(struct pollfd){.fd = RELAY_CONTROL_FD, .events = POLLIN}, 1, FIRST_DAEMON_MS);
    return 0;
}
