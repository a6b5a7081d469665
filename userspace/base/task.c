#include "base/task.h"

#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"

#define TURN_NS NS_PER_MS
#define STACK_BYTES (1 << 20)

struct task {
    void (*run)(void *context);
    void *context;
    pthread_t thread;
    sem_t turn;
    uint64_t turn_ends_ns;
    unsigned steps_off; /* they nest */
    bool has_ended;
    struct task_queue *queue; /* the one that it waits in, or NULL */
    struct task *prev, *next; /* there, or among the ready */
};

static struct {
    struct event_base *loop;
    int bell; /* an eventfd, readable while a task is ready */
    struct event *rung;
    sem_t loops_turn;
    size_t count;
    pthread_mutex_t mutex; /* for `ready` alone */
    struct task *ready;
} tasks = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local struct task *current;

static void await(sem_t *turn)
{
    TEMP_FAILURE_RETRY(sem_wait(turn));
}

static void make_ready(struct task *task)
{
    pthread_mutex_lock(&tasks.mutex);
    if (!tasks.ready)
        eventfd_write(tasks.bell, 1);
    DL_APPEND(tasks.ready, task);
    pthread_mutex_unlock(&tasks.mutex);
}

static struct task *take_ready(void)
{
    pthread_mutex_lock(&tasks.mutex);
    struct task *task = tasks.ready;
    if (task)
        DL_DELETE(tasks.ready, task);
    if (!tasks.ready)
        eventfd_read(tasks.bell, &(eventfd_t){0});
    pthread_mutex_unlock(&tasks.mutex);
    return task;
}

/* One turn at a time, so that the loop looks at its descriptors between any two. */
static void on_rung(evutil_socket_t fd, short what, void *context)
{
    struct task *task = take_ready();

    (void)fd, (void)what, (void)context;
    if (!task)
        return;
    sem_post(&task->turn);
    await(&tasks.loops_turn);
    if (!task->has_ended)
        return;
    pthread_join(task->thread, NULL);
    tasks.count--;
    free(task);
}

static void await_turn(void)
{
    await(&current->turn);
    current->turn_ends_ns = clock_ns(CLOCK_MONOTONIC) + TURN_NS;
    event_base_update_cache_time(tasks.loop);
}

static void *run_task(void *task)
{
    current = task;
    await_turn();
    current->run(current->context);
    current->has_ended = true;
    sem_post(&tasks.loops_turn);
    return NULL;
}

int task_start(void (*run)(void *context), void *context)
{
    struct task *task = xcalloc(1, sizeof(*task));
    pthread_attr_t attributes;
    sigset_t all;

    task->run = run;
    task->context = context;
    sem_init(&task->turn, 0, 0);
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setsigmask_np(&attributes, &all);

    const int failure = pthread_create(&task->thread, &attributes, run_task, task);
    pthread_attr_destroy(&attributes);
    if (failure) {
        free(task);
        return -failure;
    }
    tasks.count++;
    make_ready(task);
    return 0;
}

bool task_is_current(void)
{
    return current;
}

void task_leave_loop(void)
{
    if (current && current->steps_off++ == 0)
        sem_post(&tasks.loops_turn);
}

void task_enter_loop(void)
{
    const int saved = errno;

    if (!current || --current->steps_off > 0)
        return;
    make_ready(current);
    await_turn();
    errno = saved;
}

void task_yield(void)
{
    if (!current || current->steps_off || clock_ns(CLOCK_MONOTONIC) < current->turn_ends_ns)
        return;
    task_leave_loop();
    task_enter_loop();
}

static void wake(struct task *task)
{
    struct task_queue *queue = TAKE_PTR(task->queue);

    if (!queue)
        return;
    DL_DELETE(queue->waiting, task);
    make_ready(task);
}

struct alarm {
    struct task *task;
    bool has_rung;
};

static void on_alarm(evutil_socket_t fd, short what, void *context)
{
    struct alarm *alarm = context;

    (void)fd, (void)what;
    alarm->has_rung = alarm->task->queue;
    wake(alarm->task);
}

bool task_wait(struct task_queue *queue, uint64_t timeout_ns)
{
    const struct timeval timeout = clock_timeval(timeout_ns);
    struct alarm alarm = {.task = current};
    struct event *timer =
        timeout_ns == TASK_NO_TIMEOUT ? NULL : evtimer_new(tasks.loop, on_alarm, &alarm);

    if (timer)
        evtimer_add(timer, &timeout);
    current->queue = queue;
    DL_APPEND(queue->waiting, current);
    sem_post(&tasks.loops_turn);
    await_turn();
    if (timer)
        event_free(timer);
    return !alarm.has_rung;
}

void task_wake_all(struct task_queue *queue)
{
    while (queue->waiting)
        wake(queue->waiting);
}

void task_lock(struct task_lock *lock)
{
    if (lock->is_held)
        task_wait(&lock->queue, TASK_NO_TIMEOUT);
    lock->is_held = true;
}

void task_unlock(struct task_lock *lock)
{
    lock->is_held = lock->queue.waiting;
    if (lock->is_held)
        wake(lock->queue.waiting);
}

int tasks_open(struct event_base *loop, struct error *error)
{
    /*
     * With fastbins, glibc merges freed blocks only at some later allocation. After one task has
     * freed a large policy, another would do all that work on the loop.
     */
    mallopt(M_MXFAST, 0);
    tasks.bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (tasks.bell < 0)
        return error_errno(error, -errno, "cannot create an eventfd");
    sem_init(&tasks.loops_turn, 0, 0);
    tasks.loop = loop;
    tasks.rung = event_new(loop, tasks.bell, EV_READ | EV_PERSIST, on_rung, NULL);
    event_add(tasks.rung, NULL);
    return 0;
}

struct event_base *tasks_loop(void)
{
    return tasks.loop;
}

void tasks_close(void)
{
    /* One more round after the last, for what it left to be sent. */
    do {
        while (tasks.count)
            event_base_loop(tasks.loop, EVLOOP_ONCE);
        event_base_loop(tasks.loop, EVLOOP_ONCE | EVLOOP_NONBLOCK);
    } while (tasks.count);
    event_free(TAKE_PTR(tasks.rung));
    close(TAKE_FD(tasks.bell));
}
