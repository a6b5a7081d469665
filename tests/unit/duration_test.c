/* Durations and times, as people type them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/duration.h"

static void test_durations(void **state)
{
    static const struct {
        const char *text;
        uint64_t seconds;
    } examples[] = {
        {"1s", 1},      {"90s", 90},         {"10m", 600}, {"1h30m", 5400},
        {"2d", 172800}, {"1d2h3m4s", 93784}, {"0h5s", 5},  {"3650d", 315360000},
    };
    struct error error;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
        uint64_t ns = 0;

        assert_int_equal(duration_parse(examples[i].text, &ns, &error), 0);
        assert_int_equal(ns, examples[i].seconds * NS_PER_SECOND);
    }
}

static void test_bad_durations(void **state)
{
    static const char *const texts[] = {
        "",    "10",   "s",     "0s",   "-1s",  "+1s",     " 1s",         "1s ",
        "1ms", "1.5h", "30m1h", "1h1h", "1h30", "3650d1s", "9999999999d", "18446744073709551617s",
    };
    struct error error;
    uint64_t ns;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        if (duration_parse(texts[i], &ns, &error) != -EINVAL || !strstr(error.text, "1h30m"))
            fail_msg("'%s' is not refused with an example", texts[i]);
}

static void test_times(void **state)
{
    static const struct {
        const char *text;
        int64_t ns;
    } examples[] = {
        {"1970-01-01T00:00:00Z", 0},
        {"2026-01-05T10:31:07Z", 1767609067000000000},
        {"2026-01-05t10:31:07z", 1767609067000000000},
        {"2026-01-05 12:01:07+01:30", 1767609067000000000},
        {"2026-01-04T23:31:07-11:00", 1767609067000000000},
        {"2026-01-05T10:31:07.482913Z", 1767609067482913000},
        {"2026-01-05T10:31:07.1234567899Z", 1767609067123456789},
        {"2024-02-29T00:00:00Z", 1709164800000000000},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
        int64_t ns = -1;

        assert_int_equal(duration_parse_rfc3339(examples[i].text, &ns), 0);
        assert_int_equal(ns, examples[i].ns);
    }
}

static void test_bad_times(void **state)
{
    static const char *const texts[] = {
        "",
        "2026-01-05",
        "2026-01-05T10:31Z",
        "2026-01-05T10:31:07",
        "2026-01-05T10:31:07Zx",
        "2026-01-05T25:00:00Z",
        "2026-02-29T00:00:00Z",
        "9999-01-01T00:00:00Z",
    };
    int64_t ns;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        if (duration_parse_rfc3339(texts[i], &ns) != -EINVAL)
            fail_msg("'%s' is not refused", texts[i]);
}

static void test_moments(void **state)
{
    const uint64_t before = clock_ns(CLOCK_REALTIME);
    struct error error;
    int64_t ns = 0;

    (void)state;
    assert_int_equal(duration_parse_moment("1h", &ns, &error), 0);
    assert_in_range((uint64_t)ns + 3600 * NS_PER_SECOND, before, clock_ns(CLOCK_REALTIME));
    assert_int_equal(duration_parse_moment("1970-01-01T00:00:01Z", &ns, &error), 0);
    assert_int_equal(ns, NS_PER_SECOND);
    assert_int_equal(duration_parse_moment("yesterday", &ns, &error), -EINVAL);
    assert_non_null(strstr(error.text, "'yesterday'"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_durations), cmocka_unit_test(test_bad_durations),
        cmocka_unit_test(test_times),     cmocka_unit_test(test_bad_times),
        cmocka_unit_test(test_moments),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
