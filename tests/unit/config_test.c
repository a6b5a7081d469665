#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "daemon/config.h"

static int load_bytes(const char *data, size_t size, struct config *config)
{
    AUTO_CLOSE const int fd = memfd_create("daemon.conf", MFD_CLOEXEC);
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);

    assert_int_equal(file_write_all(fd, data, size), 0);
    return config_load(path, config);
}

static int load(const char *text, struct config *config)
{
    return load_bytes(text, strlen(text), config);
}

static int load_with_file(const char *name, const char *content, struct config *config)
{
    AUTO_CLOSE const int fd = memfd_create("value", MFD_CLOEXEC);
    AUTO_FREE char *text = xasprintf("%s = /proc/self/fd/%d", name, fd);

    assert_int_equal(file_write_all(fd, content, strlen(content)), 0);
    return load(text, config);
}

static void reads_passwords_from_files_of_their_own(void **state)
{
    static const char *const faults[][3] = {
        {"proxy-file", "\n", "is empty"},
        {"proxy-file", "http://a:1\nhttp://b:1", "one line"},
        {"proxy-file", "ftp://me:hush@a:1", "proxy-file: "},
        {"otlp-header-file", "hush", "'Name: value'"},
        {"otlp-header-file", "A: hush\x01", "control character"},
        {"metrics-file", "127.0.0.1:1", "unknown setting"},
        {"proxy = none\nproxy-file", "http://a:1", "line 1 sets it already"},
        {"proxy-file = /absent #", "", "cannot read it"},
        {"proxy-file = here #", "", "starts with /"},
    };
    struct config config;

    (void)state;
    assert_int_equal(load_with_file("proxy-file", "http://me:hush@a:1\r\n", &config), 0);
    assert_string_equal(config.proxy, "http://me:hush@a:1");
    config_clear(&config);
    assert_int_equal(
        load_with_file("otlp-header = A: 1\notlp-header-file", "B: 2\n\nC: 3", &config), 0);
    assert_string_equal(config.sinks.otlp_headers[2], "C: 3");
    config_clear(&config);
    for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
        assert_int_equal(load_with_file(faults[i][0], faults[i][1], &config), -EINVAL);
        assert_non_null(strstr(config.faults[0], faults[i][2]));
        assert_null(strstr(config.faults[0], "hush"));
        config_clear(&config);
    }
}

static void reads_files_as_people_save_them(void **state)
{
    static const char *const forms[] = {
        "rotate-size = 2M\njournal = yes\n",
        "\xef\xbb\xbfrotate-size=2M\r\njournal=on\r\n",
        "rotate-size 2097152\rjournal true",
        "version 1\n\n; old\n\tROTATE_SIZE:\t2 MiB  # two\n Journal: Yes \n\x1a",
        "rotate-size = \"2048k\" # quoted\njournal\xc2\xa0=\xc2\xa0'1'\n",
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
        CLEANUP(config_clear) struct config config;

        assert_int_equal(load(forms[i], &config), 0);
        assert_int_equal(config.rotate_bytes, 2 << 20);
        assert_true(config.sinks.journal);
    }

    static const uint16_t wide[] = u"\ufeffkeep-for = 2d\r\n";
    CLEANUP(config_clear) struct config config;

    assert_int_equal(load_bytes((const char *)wide, sizeof(wide) - 2, &config), 0);
    assert_int_equal(config.keep_ns, NS_PER_SECOND * 2 * 86400);
}

static void keeps_a_value_whole(void **state)
{
    CLEANUP(config_clear) struct config config;

    (void)state;
    assert_int_equal(load("otlp-header = A: b=c#d  e # note\notlp-header: \"B: # \"\n", &config),
                     0);
    assert_string_equal(config.sinks.otlp_headers[0], "A: b=c#d  e");
    assert_string_equal(config.sinks.otlp_headers[1], "B: # ");
    assert_null(config.sinks.otlp_headers[2]);
}

static void names_the_bad_line_and_keeps_the_rest(void **state)
{
    static const char *const cases[][2] = {
        {"keep-fro = 1d", "did you mean 'keep-for'?"},
        {"[sinks]", "no sections"},
        {"\x1b[2J = 1", "unknown setting '\\x1b[2j'"},
        {"address-quota = 9", "line 1 sets it already"},
        {"journal", "the value is missing"},
        {"journal = # yes", "the value is missing"},
        {"journal = maybe", "neither yes nor no"},
        {"journal = \"yes\" no", "closing quote"},
        {"journal = \"yes", "closing quote"},
        {"event-rate = 1,000", "digits alone"},
        {"event-rate = 0", "from 1 to"},
        {"event-rate = -1", "from 1 to"},
        {"event-rate = 99999999999999999999999", "from 1 to"},
        {"rotate-size = 64", "such as 64M"},
        {"rotate-size = 1.5G", "such as 64M"},
        {"rotate-size = 17179869185G", "such as 64M"},
        {"keep-for = 90", "keep-for: "},
        {"syslog = logs.example:514", "tcp://IP"},
        {"syslog-facility = kern", "local0-7"},
        {"metrics = 127.0.0.1", "IP:PORT"},
        {"otlp-ca-file = ca.pem", "starts with /"},
        {"otlp-endpoint = me:secret@collector", "expected a URL"},
        {"otlp-endpoint = https://", "expected a URL"},
        {"proxy = socks5://me:secret@proxy.example", "only http://"},
        {"proxy = http://me:secret", "the port"},
        {"otlp-header = Authorization=secret", "'Name: value'"},
        {"otlp-header = A: secret\x01", "\\x01 is a control character"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *text = xasprintf("address-quota = 7\n%s\nkeep-files = 3\n", cases[i][0]);
        CLEANUP(config_clear) struct config config;

        assert_int_equal(load(text, &config), -EINVAL);
        assert_int_equal(config.fault_count, 1);
        if (!strstr(config.faults[0], ":2: ") || !strstr(config.faults[0], cases[i][1]))
            fail_msg("%s", config.faults[0]);
        assert_null(strstr(config.faults[0], "secret"));
        assert_int_equal(config.limits.address_quota, 7);
        assert_int_equal(config.keep_files, 0);
    }
}

static void stops_at_another_version(void **state)
{
    CLEANUP(config_clear) struct config config;

    (void)state;
    assert_int_equal(load("version = 2\njournal = yes\nnew = 1\n", &config), -EINVAL);
    assert_int_equal(config.fault_count, 1);
    assert_false(config.sinks.journal);
}

static void tells_no_file_from_a_wrong_one(void **state)
{
    struct config config;

    (void)state;
    assert_int_equal(config_load("/nonexistent/daemon.conf", &config), 0);
    assert_int_equal(config.limits.address_quota, 4096);
    config_clear(&config);
    assert_int_equal(config_load("/", &config), -EINVAL);
    config_clear(&config);
    assert_int_equal(load_bytes("\177ELF\0\0\0\1", 8, &config), -EINVAL);
    config_clear(&config);
}

static void lays_one_file_over_another(void **state)
{
    static const char above[] = "keep-files = 7\notlp-endpoint = https://b.test\n";
    AUTO_CLOSE const int fd = memfd_create("above", MFD_CLOEXEC);
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
    struct config config;

    (void)state;
    assert_int_equal(file_write_all(fd, above, strlen(above)), 0);
    setenv("EGRESSCTL_SETTINGS", path, 1);
    assert_int_equal(load("keep-files = 3\nceiling = pypi\nproxy = http://proxy.test:3128\n"
                          "otlp-endpoint = https://a.test\notlp-header = Authorization: for-a\n",
                          &config),
                     0);
    assert_int_equal(config.keep_files, 7);
    assert_string_equal(config.ceiling, "pypi");
    assert_non_null(config.proxy);
    assert_non_null(strstr(config.sinks.otlp_endpoint, "b.test"));
    assert_null(config.sinks.otlp_headers[0]);
    config_clear(&config);

    setenv("EGRESSCTL_SETTINGS", "/nonexistent/above", 1);
    assert_int_equal(load("", &config), -EINVAL);
    config_clear(&config);
    unsetenv("EGRESSCTL_SETTINGS");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_passwords_from_files_of_their_own),
        cmocka_unit_test(reads_files_as_people_save_them),
        cmocka_unit_test(keeps_a_value_whole),
        cmocka_unit_test(names_the_bad_line_and_keeps_the_rest),
        cmocka_unit_test(stops_at_another_version),
        cmocka_unit_test(tells_no_file_from_a_wrong_one),
        cmocka_unit_test(lays_one_file_over_another),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
