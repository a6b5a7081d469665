/* Secrets' sources: what counts as a value, and how a file and a command are followed. */
#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/pidfd.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/process.h"
#include "base/secret_source.h"

#define VALUE "first-value"
#define WAIT_MS 20000
#define BYTES(text) text, sizeof(text) - 1

static char directory[] = "/tmp/egressctl-secrets-XXXXXX";

static void shell(const char *script)
{
    assert_int_equal(process_run((const char *[]){"sh", "-ec", script, NULL}, NULL), 0);
}

static int enter(void **state)
{
    (void)state;
    return mkdtemp(directory) ? chdir(directory) : -1;
}

static int leave(void **state)
{
    (void)state;
    return process_run((const char *[]){"rm", "-r", directory, NULL}, NULL);
}

/* A command runs in the test's directory. */
static int try_open(const char *file, const char *command, struct secret_source **source,
                    struct error *error)
{
    static struct secret_caller caller;
    AUTO_FREE char *spec =
        file ? xasprintf("file:%s/%s", directory, file) : xasprintf("command:%s", command);

    caller = (struct secret_caller){.uid = geteuid(), .environment = environ};
    return secret_source_open("KEY", spec, &caller, -1, source, error);
}

static struct secret_source *must_open(const char *file, const char *command)
{
    struct secret_source *source = NULL;

    assert_int_equal(try_open(file, command, &source, &(struct error){0}), 0);
    return source;
}

static const struct secret_reading *next_reading(struct secret_source *source)
{
    do
        assert_int_equal(poll(&(struct pollfd){secret_source_fd(source), POLLIN, 0}, 1, WAIT_MS),
                         1);
    while (!secret_source_update(source));
    return secret_source_reading(source);
}

static void test_values_as_people_save_them(void **state)
{
    static const char *const texts[] = {VALUE, VALUE "\n", VALUE "\r\n",
                                        "\xef\xbb\xbf" VALUE "\r\n", " " VALUE " \t\n\n"};

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        CLEANUP(secret_freep) char *value = NULL;

        assert_int_equal(
            secret_take("KEY", "file:/f", texts[i], strlen(texts[i]), &value, &(struct error){0}),
            0);
        assert_string_equal(value, VALUE);
    }
}

static void test_bad_values(void **state)
{
    static const struct {
        const char *bytes;
        size_t size;
        int code;
        const char *cause;
    } examples[] = {
        {BYTES("\xef\xbb\xbf\r\n"), -ENOENT, "is empty"},
        {BYTES("1234567\n"), -ERANGE, "too short"},
        {BYTES(VALUE "\n" VALUE), -EINVAL, "line break"},
        {BYTES(VALUE "\rX: y"), -EINVAL, "line break"},
        {BYTES(VALUE "\0more"), -EINVAL, "control character"},
        {BYTES(VALUE "\x7f"), -EINVAL, "control character"},
        {BYTES(VALUE "\xc2\xa0"), -EINVAL, "not ASCII"},
        {BYTES("\xff\xfek\0e\0y\0\r\0\n\0"), -EINVAL, "UTF-16"},
        {BYTES("KEY=" VALUE), -EINVAL, "assignment"},
        {BYTES("export KEY=" VALUE), -EINVAL, "assignment"},
        {BYTES("\"" VALUE "\"\n"), -EINVAL, "quotes"},
    };
    struct error error;
    char *value = NULL;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
        assert_int_equal(
            secret_take("KEY", "file:/f", examples[i].bytes, examples[i].size, &value, &error),
            examples[i].code);
        assert_non_null(strstr(error.text, "the secret KEY: the file /f "));
        assert_non_null(strstr(error.text, examples[i].cause));
        assert_null(strstr(error.text, VALUE));
    }
}

static void test_bad_sources(void **state)
{
    static const struct {
        const char *file, *command, *cause;
    } examples[] = {
        {"missing", NULL, "does not exist"},
        {".", NULL, "is a directory"},
        {"pipe", NULL, "is a pipe"},
        {"loop", NULL, "cannot be read"},
        {"large", NULL, "more than 16384 bytes"},
        {NULL, "true", "printed nothing"},
        {NULL, "echo " VALUE "; echo " VALUE " >&2; exit 3", "'echo ...' failed with status 3"},
        {NULL, "TOKEN=" VALUE " no-such-program", "not found"},
        {NULL, "echo " VALUE "; kill $$", "signal 15"},
        {NULL, "yes " VALUE, "more than 16384 bytes"},
    };
    struct secret_source *source = NULL;
    struct error error;

    (void)state;
    shell("mkfifo pipe; ln -s loop loop; printf %016385d 0 >large");
    for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
        const int result = try_open(examples[i].file, examples[i].command, &source, &error);

        assert_int_equal(result, i == 0 ? -ENOENT : -EINVAL);
        assert_non_null(strstr(error.text, examples[i].cause));
        assert_null(strstr(error.text, VALUE));
    }
}

static void test_file_is_followed(void **state)
{
    (void)state;
    shell("mkdir a b; echo " VALUE " >a/key; ln -s a data; ln -s data/key key");

    CLEANUP(secret_source_closep) struct secret_source *source = must_open("key", NULL);

    shell("echo by-a-rename >new; mv new a/key");
    assert_string_equal(next_reading(source)->value, "by-a-rename");

    /* As Kubernetes does. */
    shell("echo by-a-new-link >b/key; ln -s b new; mv -T new data");
    assert_string_equal(next_reading(source)->value, "by-a-new-link");

    shell(": >key");
    assert_false(secret_source_update(source));
    shell("echo written-in-place >key");
    assert_string_equal(next_reading(source)->value, "written-in-place");

    shell("rm b/key");
    assert_null(next_reading(source)->value);
    assert_non_null(strstr(secret_source_reading(source)->fault, "does not exist"));
    shell("echo back-again >b/key");
    assert_string_equal(next_reading(source)->value, "back-again");
    assert_null(secret_source_reading(source)->fault);

    secret_source_refresh(source, 7);
    assert_int_equal(next_reading(source)->answered, 7);
}

static void test_command_runs_again(void **state)
{
    (void)state;
    shell("echo " VALUE " >token");

    CLEANUP(secret_source_closep) struct secret_source *source = must_open(NULL, "cat token");

    shell("rm token");
    secret_source_refresh(source, 1);
    assert_null(next_reading(source)->value);
    shell("echo second-value >token");
    assert_string_equal(next_reading(source)->value, "second-value");
}

/* However many ask, it runs a few times and then once in each gap. The last still gets its answer.
 */
static void test_refreshes_are_limited(void **state)
{
    const uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);
    CLEANUP(secret_source_closep)
    struct secret_source *source = must_open(NULL, "echo >>runs; echo run-number-$(wc -l <runs)");

    (void)state;
    for (uint64_t ticket = 100; ticket <= 500; ticket += 100) {
        AUTO_FREE char *expected = xasprintf("run-number-%d", (int)ticket / 100 + 1);

        secret_source_refresh(source, ticket - 1);
        secret_source_refresh(source, ticket);
        assert_string_equal(next_reading(source)->value, expected);
        assert_int_equal(secret_source_reading(source)->answered, ticket);
    }
    assert_true(clock_ns(CLOCK_MONOTONIC) - began_ns >= SECRET_REFRESH_GAP_NS);
}

static void test_hanging_command_ends_with_its_children(void **state)
{
    struct error error;
    char *value = NULL;
    struct secret_command *command =
        secret_command_start("KEY", "command:sleep 60 & echo $!; wait", NULL, &error);

    (void)state;
    assert_int_equal(poll(&(struct pollfd){command->output, POLLIN, 0}, 1, WAIT_MS), 1);
    assert_int_equal(secret_command_poll(command, &value, &error), -EAGAIN);

    AUTO_CLOSE const int child = pidfd_open((pid_t)strtol(command->bytes, NULL, 10), 0);

    command->deadline_ns = 0;
    assert_int_equal(secret_command_poll(command, &value, &error), -EINVAL);
    assert_non_null(strstr(error.text, "the command 'sleep ...' did not finish"));
    secret_command_free(command);
    assert_int_equal(poll(&(struct pollfd){child, POLLIN, 0}, 1, WAIT_MS), 1);
}

static void test_command_that_leaves_a_child(void **state)
{
    CLEANUP(secret_source_closep)
    struct secret_source *source = must_open(NULL, "sleep 60 & echo " VALUE);

    (void)state;
    assert_string_equal(secret_source_reading(source)->value, VALUE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_values_as_people_save_them),
        cmocka_unit_test(test_bad_values),
        cmocka_unit_test(test_bad_sources),
        cmocka_unit_test(test_file_is_followed),
        cmocka_unit_test(test_command_runs_again),
        cmocka_unit_test(test_refreshes_are_limited),
        cmocka_unit_test(test_hanging_command_ends_with_its_children),
        cmocka_unit_test(test_command_that_leaves_a_child),
    };

    return cmocka_run_group_tests(tests, enter, leave);
}
