#include "workers/export/courier.h"

#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "workers/export/backlog.h"

#define FIRST_BACKOFF_MS 200
#define LONGEST_BACKOFF_MS 30000

/* Enforcement and lookups come first. */
#define NICENESS 5

struct courier {
    const struct sink_type *type;
    pthread_t thread;
    int interrupt;
    bool is_assigned; /* the loop's alone */

    pthread_mutex_t lock; /* for the next three */
    bool has_order, must_end;
    struct sink *next_sink;

    /* The loop opens it before the first order, and from then on it is the thread's. */
    struct backlog backlog;

    /* The thread writes these. */
    struct sink *sink;
    int backoff_ms;
    _Atomic uint64_t cursor, delivered, dropped, failures;
    atomic_bool is_failing;
};

/* Until `fd` is readable, the time is up or there is an order. */
static void rest(const struct courier *courier, int fd, int timeout_ms)
{
    struct pollfd watched[] = {{courier->interrupt, POLLIN, 0}, {fd, POLLIN, 0}};

    poll(watched, ARRAY_SIZE(watched), timeout_ms);
}

/* False when the thread is to end. */
static bool take_order(struct courier *courier)
{
    struct sink *old = NULL;
    eventfd_t count;

    pthread_mutex_lock(&courier->lock);
    const bool must_end = courier->must_end;
    if (TAKE(courier->has_order, false)) {
        eventfd_read(courier->interrupt, &count);
        old = courier->sink;
        courier->sink = TAKE_PTR(courier->next_sink);
        courier->backoff_ms = 0;
    }
    pthread_mutex_unlock(&courier->lock);
    if (old)
        courier->type->close(old);
    return !must_end;
}

/* The jitter keeps a fleet from returning to a receiver all at once. */
static void back_off(struct courier *courier, const struct sink_receipt *receipt)
{
    uint16_t chance = 0;

    if (!courier->backoff_ms)
        log_message("%s sink: %s; it will try again", courier->type->name, receipt->error.text);
    courier->is_failing = true;
    courier->failures++;
    courier->backoff_ms = MIN(MAX(2 * courier->backoff_ms, FIRST_BACKOFF_MS), LONGEST_BACKOFF_MS);
    if (getrandom(&chance, sizeof(chance), GRND_NONBLOCK) < 0)
        chance = 0;

    const int delay = courier->backoff_ms - chance % (courier->backoff_ms / 2);
    rest(courier, -1, MAX(delay, (int)(receipt->pause_ns / NS_PER_MS)));
}

static void settle(struct courier *courier, const struct sink_receipt *receipt)
{
    const char *name = courier->type->name;
    const uint64_t missed = backlog_advance(&courier->backlog, receipt->done);

    if (missed)
        log_message("%s sink: %" PRIu64 " events were deleted before it could send them", name,
                    missed);
    if (receipt->refused)
        log_message("%s sink: dropped %zu events up to seq %" PRIu64 ": %s", name, receipt->refused,
                    courier->backlog.cursor, receipt->error.text);
    courier->delivered += receipt->done - receipt->refused;
    courier->dropped += missed + receipt->refused;
    courier->cursor = courier->backlog.cursor;
}

static void deliver(struct courier *courier)
{
    struct backlog *backlog = &courier->backlog;
    const size_t limit = courier->sink->batch_limit;
    struct sink_receipt receipt = {0};
    int result = backlog_fill(backlog, limit, &receipt.error);

    if (result == 0 && backlog->count == 0) {
        rest(courier, eventreader_fd(backlog->reader), -1);
        return;
    }
    if (result == 0) {
        const struct sink_batch batch = {backlog->events, MIN(backlog->count, limit),
                                         courier->interrupt};

        result = courier->type->send(courier->sink, &batch, &receipt);
        settle(courier, &receipt);
    }
    if (result < 0 && result != -EINTR)
        back_off(courier, &receipt);
    if (result == 0 && atomic_exchange(&courier->is_failing, false))
        log_message("%s sink: delivering again", courier->type->name);
    if (result == 0)
        courier->backoff_ms = 0;
}

static void *run(void *context)
{
    struct courier *courier = context;

    /* On Linux this is the thread's own. */
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + NICENESS);
    while (take_order(courier)) {
        if (courier->sink)
            deliver(courier);
        else
            rest(courier, -1, -1);
    }
    return NULL;
}

struct courier *courier_open(const struct sink_type *type, uint64_t newest)
{
    struct courier *courier = xcalloc(1, sizeof(*courier));
    sigset_t all, before;

    courier->type = type;
    pthread_mutex_init(&courier->lock, NULL);
    backlog_open(&courier->backlog, type->name, newest);
    courier->cursor = courier->backlog.cursor;
    courier->interrupt = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int failure =
        courier->interrupt < 0 ? errno : pthread_create(&courier->thread, NULL, run, courier);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure == 0)
        return courier;

    log_message("%s sink: cannot start: %s", type->name, strerror(failure));
    backlog_close(&courier->backlog);
    closep(&courier->interrupt);
    free(courier);
    return NULL;
}

static void give_order(struct courier *courier, struct sink *sink, bool must_end)
{
    pthread_mutex_lock(&courier->lock);
    struct sink *unused = courier->next_sink;
    courier->next_sink = sink;
    courier->must_end = must_end;
    courier->has_order = true;
    eventfd_write(courier->interrupt, 1);
    pthread_mutex_unlock(&courier->lock);

    courier->is_assigned = sink != NULL;
    if (unused)
        courier->type->close(unused);
}

void courier_assign(struct courier *courier, struct sink *sink)
{
    give_order(courier, sink, false);
}

void courier_close(struct courier *courier)
{
    if (!courier)
        return;
    give_order(courier, NULL, true);
    pthread_join(courier->thread, NULL);
    backlog_close(&courier->backlog);
    close(courier->interrupt);
    free(courier);
}

bool courier_report(const struct courier *courier, uint64_t newest, struct sink_report *report)
{
    const uint64_t cursor = courier->cursor;

    *report = (struct sink_report){
        .name = courier->type->name,
        .lag = newest > cursor ? newest - cursor : 0,
        .delivered = courier->delivered,
        .dropped = courier->dropped,
        .failures = courier->failures,
        .is_failing = courier->is_failing,
    };
    return courier->is_assigned;
}
