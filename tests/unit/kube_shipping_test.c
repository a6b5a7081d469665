/* The audit trail on an agent's standard output. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "events/record.h"
#include "platform/kube/shipping.h"

static char directory[] = "/tmp/kube_shipping_test.XXXXXX";
static struct event_base *loop;
static struct kube_shipping shipping;
static struct evbuffer *received;
static int ends[2];

static int set_up(void **state)
{
    (void)state;
    loop = event_base_new();
    received = evbuffer_new();
    return pipe(ends) ?: fcntl(ends[0], F_SETFL, O_NONBLOCK);
}

static int tear_down(void **state)
{
    (void)state;
    kube_shipping_stop(&shipping);
    evbuffer_free(received);
    event_base_free(loop);
    close(ends[0]);
    close(ends[1]);
    unlink("trail");
    return unlink("cursor");
}

static void append(int first, int last, int width)
{
    FILE *trail = fopen("trail", "ae");

    assert_non_null(trail);
    for (int seq = first; seq <= last; seq++)
        fprintf(trail, RECORD_PREFIX "%d,\"note\":\"%0*d\"}\n", seq, width, 0);
    fclose(trail);
}

static void start_next_agent(void)
{
    kube_shipping_stop(&shipping);
    shipping = (struct kube_shipping){.node = "one", .output = ends[1]};
    assert_int_equal(kube_shipping_start(&shipping, loop, "trail", "cursor", &(struct error){0}),
                     0);
}

static void assert_receives(int first, int last)
{
    for (int seq = first; seq <= last;) {
        AUTO_FREE char *line = evbuffer_readln(received, NULL, EVBUFFER_EOL_LF);
        AUTO_JSON json_t *event = line ? json_loads(line, 0, NULL) : NULL;

        if (line) {
            assert_true(json_has_text(event, "node", "one"));
            assert_int_equal(json_number_at(event, "seq"), seq++);
        } else if (evbuffer_read(received, ends[0], -1) <= 0) {
            event_base_loop(loop, EVLOOP_ONCE);
        }
    }
}

static void test_the_next_agent_goes_on_where_a_stalled_one_stopped(void **state)
{
    (void)state;
    append(1, 3, 1);
    start_next_agent();
    append(4, 3000, 500);
    while (!evbuffer_get_length(shipping.line))
        event_base_loop(loop, EVLOOP_ONCE);
    start_next_agent();
    assert_receives(4, 3000);
    append(3001, 3003, 200000);
    assert_receives(3001, 3003);
}

static void test_a_new_trail_goes_out_from_its_start(void **state)
{
    (void)state;
    start_next_agent();
    append(1, 5, 1);
    assert_receives(1, 5);
    unlink("trail");
    start_next_agent();
    append(1, 2, 1);
    assert_receives(1, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_the_next_agent_goes_on_where_a_stalled_one_stopped,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_a_new_trail_goes_out_from_its_start, set_up,
                                        tear_down),
    };

    if (!mkdtemp(directory) || chdir(directory) < 0)
        return 1;

    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    rmdir(directory);
    return failures;
}
