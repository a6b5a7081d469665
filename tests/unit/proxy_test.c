/* A proxy's URL and its exceptions, as people write them in HTTPS_PROXY and NO_PROXY. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/proxy.h"

static void reads_urls(void **state)
{
    static const char *const cases[][3] = {
        {"http://proxy.example:3128", "http://proxy.example:3128", ""},
        {" HTTP://Proxy.Example.:3128/ \r\n", "http://proxy.example:3128", ""},
        {"proxy:8080 ", "http://proxy:8080", ""},
        {"http://proxy/", "http://proxy:80", ""},
        {"http://proxy:", "http://proxy:80", ""},
        {"10.0.0.1:3128", "http://10.0.0.1:3128", ""},
        {"http://[2001:DB8:0::1]:3128/", "http://[2001:db8::1]:3128", ""},
        {"me:pw@proxy:1", "http://proxy:1", "me:pw"},
        {"http://CORP%5Cme:p%40ss%3a%2F@proxy:1", "http://proxy:1", "CORP\\me:p@ss:/"},
        {"http://me@corp:p@s/s#?:50%@proxy:1/", "http://proxy:1", "me@corp:p@s/s#?:50%"},
        {"http://token@proxy:1", "http://proxy:1", "token:"},
        {"http://@proxy:1", "http://proxy:1", ""},
    };
    struct proxy_url url;
    struct error error;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        if (proxy_url_parse(cases[i][0], &url, &error) < 0)
            fail_msg("%s: %s", cases[i][0], error.text);

        AUTO_FREE char *text = proxy_url_format(&url);
        assert_string_equal(text, cases[i][1]);
        assert_string_equal(url.credentials, cases[i][2]);
    }
}

static void refuses_urls_without_showing_them(void **state)
{
    AUTO_FREE char *lengthy = xasprintf("me:secret%0*d@proxy", PROXY_CREDENTIALS_SIZE, 0);
    const struct {
        const char *text, *cause;
        uint16_t port;
    } cases[] = {
        {"", "a name", 0},
        {"http://me:secret@", "a name", 0},
        {"http://me:secret@a b:1", "a name", 0},
        {"http://[proxy]:1", "a name", 0},
        {"http://[::1", "a name", 0},
        {"http://me:secret", "the port", 0},
        {"proxy:0", "the port", 0},
        {"proxy:65536", "the port", 0},
        {"proxy:-1", "the port", 0},
        {"me:secret%0d%0aX@proxy", "control character", 0},
        {"me:secret%00@proxy", "control character", 0},
        {lengthy, "exceed", 0},
        {"socks5h://me:secret@proxy", "only http://", 1080},
        {"https://proxy", "only http://", 443},
        {"quic://proxy:7", "only http://", 7},
    };
    struct proxy_url url;
    struct error error;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(proxy_url_parse(cases[i].text, &url, &error), -EINVAL);
        if (!strstr(error.text, cases[i].cause) || strstr(error.text, "secret"))
            fail_msg("%s: %s", cases[i].text, error.text);
        assert_int_equal(url.port, cases[i].port);
    }
}

static void strips_credentials_and_nothing_else(void **state)
{
    static const char *const cases[][2] = {
        {"http://me:p@s/s@Proxy:1/", "http://Proxy:1/"},
        {" socks5://me:pw@proxy", " socks5://proxy"},
        {"me:a://b@proxy:1", "proxy:1"},
        {"http://proxy:1", "http://proxy:1"},
        {"", ""},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *text = proxy_without_credentials(cases[i][0]);

        assert_string_equal(text, cases[i][1]);
    }
}

static void reads_exceptions(void **state)
{
    static const struct {
        const char *list, *in, *out;
    } cases[] = {
        {"corp.test", "corp.test", "notcorp.test"},
        {"corp.test", "a.b.corp.test", "corp.test.evil"},
        {".corp.test", "corp.test", "test"},
        {"*.corp.test", "a.corp.test", "corp.test"},
        {" a.test ,,\tCORP.Test. b.test", "X.corp.test.", "c.test"},
        {"corp.test:8443,.", "corp.test", "8443"},
        {"10.1.2.3,2.4", "10.1.2.3", "10.1.2.4"},
        {"10.1.2.3:80", "10.1.2.3", "10.1.2.30"},
        {"172.16.0.0/12", "172.31.255.255", "172.32.0.0"},
        {"0.0.0.0/0", "192.0.2.1", "2001:db8::1"},
        {"::/0", "2001:db8::1", "192.0.2.1"},
        {"::1", "[::1]", "::2"},
        {"[2001:db8::1]:443", "2001:DB8:0::1", "2001:db8::2"},
        {"fc00::/7", "fd00::1", "fe00::1"},
        {"10.0.0.0/33,10.0.0.0/,10.0.0.0/x,[,a.test", "a.test", "10.0.0.0"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        if (!proxy_is_bypassed(cases[i].list, cases[i].in) ||
            proxy_is_bypassed(cases[i].list, cases[i].out))
            fail_msg("%s", cases[i].list);
    assert_true(proxy_is_bypassed("a.test, *", "b.test"));
    assert_true(proxy_is_bypassed("*", "192.0.2.1"));
    assert_false(proxy_is_bypassed("", "a.test"));
    assert_false(proxy_is_bypassed(NULL, "a.test"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_urls),
        cmocka_unit_test(refuses_urls_without_showing_them),
        cmocka_unit_test(strips_credentials_and_nothing_else),
        cmocka_unit_test(reads_exceptions),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
