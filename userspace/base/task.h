/*
 * Straight-line code that shares an event loop without holding it up.
 *
 * A task is a thread that takes turns with the loop: while the task is on the loop, the loop's own
 * thread waits, so the task may touch all that the loop does, libevent included. It steps off for
 * slow work, and must then touch only what is its own. Whatever it has not locked may have changed
 * by the time that it is back.
 *
 * Outside a task, and in a program with no loop, the functions that step off and on do nothing.
 */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct task;

int tasks_open(struct event_base *loop, struct error *error);
/* Runs the loop until every task has ended. None runs afterwards. */
void tasks_close(void);
struct event_base *tasks_loop(void);

/* The task runs once the caller has given the loop back. Returns 0 or a negative errno. */
int task_start(void (*run)(void *context), void *context);

bool task_is_current(void);

void task_leave_loop(void);
void task_enter_loop(void);

/* Evaluates an expression off the loop. */
#define OFF_LOOP(...)                                                                              \
    ({                                                                                             \
        __attribute__((cleanup(task_enter_loopp), unused)) const bool off_ =                       \
            (task_leave_loop(), true);                                                             \
        __VA_ARGS__;                                                                               \
    })

static inline void task_enter_loopp(const bool *off)
{
    (void)off;
    task_enter_loop();
}

/* For long work on the loop: lets the loop run, if this turn has lasted a millisecond. */
void task_yield(void);

/* Where tasks wait for something to happen. Starts zeroed. */
struct task_queue {
    struct task *waiting;
};

#define TASK_NO_TIMEOUT UINT64_MAX

/* Only in a task. Returns false if the time ran out. */
bool task_wait(struct task_queue *queue, uint64_t timeout_ns);
void task_wake_all(struct task_queue *queue);

/* Held across steps off the loop, and handed on in the order of asking. Starts zeroed. */
struct task_lock {
    bool is_held;
    struct task_queue queue;
};

void task_lock(struct task_lock *lock);
void task_unlock(struct task_lock *lock);
