/* A call that the tasks' loop makes once, after a delay. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>

/* The owner fills in the first three. */
struct timer {
    void (*run)(void *context);
    void *context;
    bool in_task; /* such a timer must never be freed */
    struct event *event;
    uint64_t due_ns; /* 0 while it is not set */
};

/* Leaves a timer alone that is due sooner. */
void timer_start(struct timer *timer, uint64_t delay_ns);
void timer_stop(struct timer *timer);
