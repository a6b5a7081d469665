/* Tasks take turns with their loop. */
#include <malloc.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/task.h"
#include "base/timer.h"

static char order[16];
static struct task_lock lock;
static sem_t gate;

static void note(const char *what)
{
    order[strlen(order)] = *what;
}

static void open_gate(void *context)
{
    (void)context;
    note("L");
    sem_post(&gate);
}

static void hold_lock_off_loop(void *context)
{
    static struct timer timer = {.run = open_gate};

    task_lock(&lock);
    timer_start(&timer, 0);
    OFF_LOOP(sem_wait(&gate));
    note(context);
    task_unlock(&lock);
}

static void take_lock(void *context)
{
    task_lock(&lock);
    note(context);
    task_unlock(&lock);
}

static void the_loop_runs_beside_a_task_and_a_lock_keeps_its_order(void **state)
{
    (void)state;
    assert_int_equal(task_start(hold_lock_off_loop, (char[]){"a"}), 0);
    assert_int_equal(task_start(take_lock, (char[]){"b"}), 0);
    assert_int_equal(task_start(take_lock, (char[]){"c"}), 0);
    tasks_close();
    assert_string_equal(order, "Labc");
    assert_false(lock.is_held);
}

static void wait_long(void *queue)
{
    note(task_wait(queue, 3600 * NS_PER_SECOND) ? "w" : "?");
}

static void time_out_and_wake(void *queue)
{
    note(task_wait(queue, NS_PER_MS) ? "?" : "t");
    task_wake_all(queue);
}

static void a_wait_says_whether_its_time_ran_out(void **state)
{
    struct task_queue queue = {0};

    (void)state;
    assert_int_equal(task_start(wait_long, &queue), 0);
    assert_int_equal(task_start(time_out_and_wake, &queue), 0);
    tasks_close();
    assert_string_equal(order, "tw");
}

static void free_many_blocks(void *left_unmerged)
{
    static void *blocks[1000];

    for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
        blocks[i] = xcalloc(1, 32);
    for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
        free(blocks[i]);
    *(size_t *)left_unmerged = mallinfo2().smblks;
}

static void a_task_leaves_no_freed_blocks_for_the_next_to_merge(void **state)
{
    size_t left_unmerged = SIZE_MAX;

    (void)state;
    assert_int_equal(task_start(free_many_blocks, &left_unmerged), 0);
    tasks_close();
    assert_int_equal(left_unmerged, 0);
}

static int set_up(void **state)
{
    struct error error;

    memset(order, 0, sizeof(order));
    *state = event_base_new();
    return tasks_open(*state, &error);
}

static int tear_down(void **state)
{
    event_base_free(*state);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_loop_runs_beside_a_task_and_a_lock_keeps_its_order,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_wait_says_whether_its_time_ran_out, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_task_leaves_no_freed_blocks_for_the_next_to_merge, set_up,
                                        tear_down),
    };

    sem_init(&gate, 0, 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
