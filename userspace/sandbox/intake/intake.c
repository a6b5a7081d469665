#include "sandbox/intake/intake.h"

#include <bpf/libbpf.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "sandbox/enforcement/connections.h"
#include "sandbox/intake/decisions.h"
#include "sandbox/intake/executables.h"
#include "sandbox/intake/folds.h"

/* libbpf reads the ring until it is empty, which a flood never lets it be. */
#define EVENTS_AT_A_TIME 1024
#define RING_CAPACITY 65536
#define PERIOD_NS (400 * NS_PER_MS)

/* A fold or a loss comes at most a second after traffic on the ring, and then the daemon rests. */
#define PERIODS_AFTER_TRAFFIC 4

struct intake {
    struct ring_buffer *ring;
    struct event *readable;
    struct event *period_end;
    unsigned periods_left;
    struct executables *executables;
    size_t allowance;
    uint64_t boot_time_ns; /* on the real-time clock */
};

static void log_attempt(struct sandbox *sandbox, struct record *record,
                        const struct kernel_event *event)
{
    if (event->process.pid)
        record->exe =
            executables_find(sandbox->all->intake->executables, &event->process, event->time_ns);
    decisions_report_attempt(sandbox, record, event);
}

static int on_event(void *context, void *data, size_t size)
{
    struct sandboxes *all = context;
    const struct kernel_event *event = data;
    struct sandbox *sandbox = size >= sizeof(*event) && event->sandbox.slot < MAX_SANDBOXES
                                  ? all->by_slot[event->sandbox.slot]
                                  : NULL;

    if (sandbox && sandbox->ref.id == event->sandbox.id && event->reason < REASON_COUNT) {
        struct record record = decisions_record_of(event);
        char name[NAME_SIZE] = "";

        if (size >= sizeof(struct named_event)) {
            memcpy(name, ((const struct named_event *)data)->name, sizeof(name) - 1);
            record.name = name;
        }
        record.time = all->intake->boot_time_ns + event->time_ns;
        if (!event->is_repeat)
            log_attempt(sandbox, &record, event);

        /* A source that was added a moment ago is local by the time of the retransmission. */
        if (event->socket && !(event->reason == REASON_FORGED_SOURCE &&
                               sandbox_is_local_address(sandbox, &event->source.address)))
            connections_doom(sandbox, event->socket);
    }
    return --all->intake->allowance ? 0 : -EAGAIN;
}

static void read_clocks(struct intake *intake)
{
    intake->boot_time_ns = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME);
}

static void consume(struct intake *intake, size_t allowance)
{
    read_clocks(intake);
    intake->allowance = allowance;
    ring_buffer__consume(intake->ring);
}

static void log_fold(struct sandbox *sandbox, const struct fold_key *key, const struct fold *fold)
{
    const uint64_t boot_time_ns = sandbox->all->intake->boot_time_ns;
    const struct kernel_event event = {
        .time_ns = fold->first_ns,
        .verdict = key->verdict,
        .reason = key->reason,
        .layer = key->layer,
        .destination = key->destination,
        .source.address = key->source,
        .process = key->process,
    };
    struct record record = decisions_record_of(&event);

    record.count = fold->count;
    record.time = boot_time_ns + fold->first_ns;
    record.last_time = boot_time_ns + MAX(fold->first_ns, fold->last_ns);
    log_attempt(sandbox, &record, &event);
}

static void report_loss(const struct sandbox *sandbox)
{
    struct sandbox_slot *slot = sandbox->slot;
    const uint64_t lost = __atomic_load_n(&slot->lost, __ATOMIC_RELAXED);
    struct record record = {.type = RECORD_LOST, .count = lost - slot->lost_reported};

    if (!record.count)
        return;
    sandbox_log(sandbox, &record);
    slot->lost_reported = lost;
}

static void start_period(const struct intake *intake)
{
    const struct timeval delay = clock_timeval(PERIOD_NS);

    if (!evtimer_pending(intake->period_end, NULL))
        evtimer_add(intake->period_end, &delay);
}

static void expect_more(struct intake *intake)
{
    intake->periods_left = PERIODS_AFTER_TRAFFIC;
    start_period(intake);
}

static void on_period_end(evutil_socket_t fd, short what, void *context)
{
    struct sandboxes *all = context;

    (void)fd, (void)what;
    read_clocks(all->intake);
    folds_collect(all, NULL, log_fold);
    for (const struct sandbox *sandbox = all->list; sandbox; sandbox = sandbox->next)
        report_loss(sandbox);
    if (--all->intake->periods_left)
        start_period(all->intake);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    consume(context, EVENTS_AT_A_TIME);
    expect_more(context);
}

void intake_drain(struct sandbox *sandbox)
{
    consume(sandbox->all->intake, RING_CAPACITY);
    folds_collect(sandbox->all, sandbox, log_fold);
    report_loss(sandbox);
    expect_more(sandbox->all->intake);
}

void intake_count_lost(struct sandbox *sandbox, uint64_t count)
{
    __atomic_fetch_add(&sandbox->slot->lost, count, __ATOMIC_RELAXED);
    expect_more(sandbox->all->intake);
}

int intake_open(struct sandboxes *all, struct error *error)
{
    const int map = all->kernel.maps[MAP_EVENTS];
    struct ring_buffer *ring = ring_buffer__new(map, on_event, all, NULL);

    if (!ring)
        return error_errno(error, -errno, "cannot open the ring of events");

    struct intake *intake = xcalloc(1, sizeof(*intake));
    intake->ring = ring;
    intake->readable = event_new(all->loop, map, EV_READ | EV_PERSIST, on_readable, intake);
    intake->period_end = evtimer_new(all->loop, on_period_end, all);
    intake->executables = executables_new();
    all->intake = intake;
    expect_more(intake);
    if (event_add(intake->readable, NULL) < 0)
        return error_set(error, -ENOMEM, "cannot follow the ring of events");
    return 0;
}

void intake_close(struct sandboxes *all)
{
    AUTO_FREE struct intake *intake = TAKE_PTR(all->intake);

    if (!intake)
        return;
    event_free(intake->readable);
    event_free(intake->period_end);
    free(intake->executables);
    ring_buffer__free(intake->ring);
}
