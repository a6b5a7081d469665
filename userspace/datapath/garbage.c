#include "datapath/garbage.h"

#include <bpf/bpf.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/task.h"

#define GRACE_NS (500 * NS_PER_MS)
#define KEYS_AT_A_TIME 512

struct batch {
    int map;
    char *keys;
    size_t key_size, count;
    uint64_t due_ns;
    struct batch *prev, *next;
};

struct garbage {
    const struct kernel *kernel;
    struct event *timer;
    struct batch *queue;
};

static void drop_first(struct garbage *garbage)
{
    struct batch *batch = garbage->queue;

    DL_DELETE(garbage->queue, batch);
    free(batch->keys);
    free(batch);
}

static void delete_one(struct garbage *garbage)
{
    struct batch *batch = garbage->queue;

    bpf_map_delete_elem(batch->map, batch->keys + --batch->count * batch->key_size);
    if (batch->count == 0)
        drop_first(garbage);
}

static void schedule(const struct garbage *garbage)
{
    if (!garbage->queue)
        return;

    const uint64_t now = clock_ns(CLOCK_MONOTONIC), due = garbage->queue->due_ns;
    const struct timeval delay = clock_timeval(due > now ? due - now : 0);

    evtimer_add(garbage->timer, &delay);
}

static void on_due(evutil_socket_t fd, short what, void *context)
{
    struct garbage *garbage = context;
    const uint64_t now = clock_ns(CLOCK_MONOTONIC);

    (void)fd, (void)what;
    for (int i = 0; i < KEYS_AT_A_TIME && garbage->queue && garbage->queue->due_ns <= now; i++)
        delete_one(garbage);
    schedule(garbage);
}

struct garbage *garbage_open(const struct kernel *kernel, struct event_base *loop)
{
    struct garbage *garbage = xcalloc(1, sizeof(*garbage));

    garbage->kernel = kernel;
    garbage->timer = evtimer_new(loop, on_due, garbage);
    return garbage;
}

/* The barrier waits for an RCU grace period, and so for every program that is running. */
void garbage_collect(struct garbage *garbage)
{
    struct garbage due = {.queue = TAKE_PTR(garbage->queue)};

    task_leave_loop();
    if (due.queue && syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0) == 0)
        while (due.queue)
            delete_one(&due);
    task_enter_loop();
    DL_CONCAT(garbage->queue, due.queue);
    schedule(garbage);
}

void garbage_add(struct garbage *garbage, enum kernel_map map, void *keys, size_t key_size,
                 size_t count)
{
    if (!garbage || count == 0) {
        free(keys);
        return;
    }

    struct batch *batch = xcalloc(1, sizeof(*batch));
    *batch = (struct batch){
        .map = garbage->kernel->maps[map],
        .keys = keys,
        .key_size = key_size,
        .count = count,
        .due_ns = clock_ns(CLOCK_MONOTONIC) + GRACE_NS,
    };
    DL_APPEND(garbage->queue, batch);
    schedule(garbage);
}
