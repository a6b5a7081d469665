#include "workers/export/sink_worker.h"

#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/random.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "workers/export/backlog.h"
#include "workers/export/broker.h"

#define FIRST_BACKOFF_MS 200
#define LONGEST_BACKOFF_MS 30000

struct sink_worker {
    const struct sink_type *type;
    const char *name;
    int interrupt;

    pthread_mutex_t lock; /* for the next two */
    bool has_order;
    struct sink *next_sink;

    /* The thread's alone. */
    struct backlog backlog;
    struct sink *sink;
    int backoff_ms;
    bool is_failing;
};

/* Until `fd` is readable, the time is up or there is an order. */
static void rest(const struct sink_worker *worker, int fd, int timeout_ms)
{
    struct pollfd watched[] = {{worker->interrupt, POLLIN, 0}, {fd, POLLIN, 0}};

    poll(watched, ARRAY_SIZE(watched), timeout_ms);
}

static void take_order(struct sink_worker *worker)
{
    struct sink *old = NULL;
    eventfd_t count;

    pthread_mutex_lock(&worker->lock);
    if (TAKE(worker->has_order, false)) {
        eventfd_read(worker->interrupt, &count);
        old = worker->sink;
        worker->sink = TAKE_PTR(worker->next_sink);
        worker->backoff_ms = 0;
    }
    pthread_mutex_unlock(&worker->lock);
    if (old)
        worker->type->close(old);
}

/* The jitter keeps a fleet from returning to a receiver all at once. */
static void back_off(struct sink_worker *worker, const struct sink_receipt *receipt)
{
    uint16_t chance = 0;

    if (!worker->backoff_ms)
        log_message("%s sink: %s; it will try again", worker->name, receipt->error.text);
    worker->backoff_ms = MIN(MAX(2 * worker->backoff_ms, FIRST_BACKOFF_MS), LONGEST_BACKOFF_MS);
    if (getrandom(&chance, sizeof(chance), GRND_NONBLOCK) < 0)
        chance = 0;

    const int delay = worker->backoff_ms - chance % (worker->backoff_ms / 2);
    rest(worker, -1, MAX(delay, (int)(receipt->pause_ns / NS_PER_MS)));
}

static void settle(struct sink_worker *worker, const struct sink_receipt *receipt, bool has_failed)
{
    const char *name = worker->name;
    const uint64_t missed = backlog_advance(&worker->backlog, receipt->done);

    if (missed)
        log_message("%s sink: %" PRIu64 " events were deleted before it could send them", name,
                    missed);
    if (receipt->refused)
        log_message("%s sink: dropped %zu events up to seq %" PRIu64 ": %s", name, receipt->refused,
                    worker->backlog.cursor, receipt->error.text);
    broker_report(&(struct sink_progress){worker->type->kind, has_failed, worker->backlog.cursor,
                                          receipt->done - receipt->refused,
                                          missed + receipt->refused});
}

static void deliver(struct sink_worker *worker)
{
    struct backlog *backlog = &worker->backlog;
    const size_t limit = worker->sink->batch_limit;
    struct sink_receipt receipt = {0};
    int result = backlog_fill(backlog, limit, &receipt.error);

    if (result == 0 && backlog->count == 0) {
        rest(worker, eventreader_fd(backlog->reader), -1);
        return;
    }
    if (result == 0) {
        const struct sink_batch batch = {backlog->events, MIN(backlog->count, limit),
                                         worker->interrupt};

        result = worker->type->send(worker->sink, &batch, &receipt);
    }
    if (result == -EINTR && !receipt.done)
        return;

    const bool has_failed = result < 0 && result != -EINTR;
    const bool was_failing = TAKE(worker->is_failing, has_failed);

    settle(worker, &receipt, has_failed);
    if (has_failed)
        back_off(worker, &receipt);
    if (!has_failed && was_failing)
        log_message("%s sink: delivering again", worker->name);
    if (result == 0)
        worker->backoff_ms = 0;
}

static void *run(void *context)
{
    struct sink_worker *worker = context;

    for (;;) {
        take_order(worker);
        if (worker->sink)
            deliver(worker);
        else
            rest(worker, -1, -1);
    }
    return NULL;
}

int sink_worker_open(const struct sink_type *type, uint64_t cursor, struct sink_worker **worker)
{
    pthread_t thread;

    *worker = xcalloc(1, sizeof(**worker));
    **worker = (struct sink_worker){
        .type = type,
        .name = sink_name(type->kind),
        .interrupt = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .backlog.cursor = cursor,
    };
    return (*worker)->interrupt < 0 ? -errno : -pthread_create(&thread, NULL, run, *worker);
}

void sink_worker_assign(struct sink_worker *worker, struct sink *sink)
{
    pthread_mutex_lock(&worker->lock);
    struct sink *unused = TAKE(worker->next_sink, sink);
    worker->has_order = true;
    eventfd_write(worker->interrupt, 1);
    pthread_mutex_unlock(&worker->lock);
    if (unused)
        worker->type->close(unused);
}
