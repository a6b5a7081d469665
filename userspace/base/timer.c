#include "base/timer.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/task.h"

static void set(struct timer *timer, uint64_t delay_ns)
{
    const struct timeval delay = clock_timeval(delay_ns);

    timer->due_ns = clock_ns(CLOCK_MONOTONIC) + delay_ns;
    evtimer_add(timer->event, &delay);
}

static void on_due(evutil_socket_t fd, short what, void *context)
{
    struct timer *timer = context;

    (void)fd, (void)what;
    timer->due_ns = 0;
    if (!timer->in_task)
        timer->run(timer->context);
    else if (task_start(timer->run, timer->context) < 0)
        set(timer, NS_PER_SECOND);
}

void timer_start(struct timer *timer, uint64_t delay_ns)
{
    if (!timer->event)
        timer->event = evtimer_new(tasks_loop(), on_due, timer);
    if (!timer->due_ns || clock_ns(CLOCK_MONOTONIC) + delay_ns < timer->due_ns)
        set(timer, delay_ns);
}

void timer_stop(struct timer *timer)
{
    if (timer->event)
        event_free(TAKE_PTR(timer->event));
    timer->due_ns = 0;
}
