#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "policy/widening.h"
#include "policy_text.h"

static const struct {
    const char *before, *after;
    bool widens;
} changes[] = {
    {"allow a.test", "# a comment\nallow A.test tcp 443", false},
    {"allow a.test", "", false},
    {"", "allow a.test", true},
    {"allow a.test tcp 22,443", "allow a.test", false},
    {"allow a.test", "allow a.test tcp 22,443", true},
    {"allow *.a.test", "allow b.a.test\nallow *.c.a.test\nallow x?.a.test", false},
    {"allow *.a.test", "allow .a.test", true},
    {"allow *.a.test", "allow *.ba.test", true},
    {"allow *", "allow .a.test", false},
    {"allow ?.a.test", "allow b.a.test", false},
    {"allow ?.a.test", "allow *.a.test", true},
    {"allow a.test private", "allow a.test", false},
    {"allow a.test", "allow a.test private", true},
    {"allow a.test opaque", "allow a.test", false},
    {"allow a.test", "allow a.test opaque", true},
    {"allow a.test upload 2M", "allow a.test upload 1M", false},
    {"allow a.test upload 1M", "allow a.test upload 2M", true},
    {"allow a.test upload 1M", "allow a.test", true},
    {"allow *.test\nallow a.test upload 1M", "allow *.test", true},
    {"allow a.test\nallow a.test upload 1M", "allow a.test", true},
    {"allow b.test\nallow a.test upload 1M", "allow b.test", true},
    {"allow a.test tcp 80,443 upload 1M", "allow a.test tcp 443 upload 1M", true},
    {"allow b.test shared\nallow a.test zone x", "allow b.test shared", true},
    {"allow a.test zone x", "allow a.test zone y", true},
    {"allow a.test zone x", "allow a.test shared", true},
    {"allow 10.0.0.0/8", "allow 10.1.0.0/16 tcp 80\nallow 10.0.0.1", false},
    {"allow 0.0.0.0/0", "allow 198.51.100.0/24", false},
    {"allow 0.0.0.0/0", "allow 10.0.0.0/8", true},
    {"allow 0.0.0.0/0", "allow 198.51.100.1", true}, /* it may be the host's */
    {"allow @host", "allow @host tcp 80", false},
    {"allow @host", "allow @private", true},
    {"", "deny a.test\nask b.test\nask *\nquiet c.test", false},
    {"deny a.test", "", true},
    {"deny a.test", "deny .a.test", false},
    {"deny a.test", "deny a.test tcp 22", true},
    {"deny a.test", "ask a.test", true},
    {"ask a.test", "deny a.test", false},
    {"ask a.test", "ask *", true},
    {"ask *\nquiet a.test", "", false},
    {"", "inbound from 10.0.0.0/8", true},
    {"inbound from 10.0.0.0/8", "inbound from 10.1.0.0/16", false},
    {"inbound from 10.0.0.0/8", "inbound none", false},
    {"inbound from 10.0.0.0/8", "", true}, /* a container then answers anyone */
    {"inbound none", "", true},
    {"", "allow GET https://a.test/x", true},
    {"allow a.test", "allow GET https://a.test/x\ninspect *\ndeny https://b.test/x", false},
    {"allow a.test", "allow GET http://a.test:443/x", true},
    {"allow a.test", "allow GET https://a.test/x private", true},
    {"allow a.test upload 1M", "allow a.test upload 1M\nallow GET https://b.test/x", true},
    {"allow read https://a.test", "allow a.test", true},
    {"allow read https://a.test", "allow GET https://a.test", true}, /* with a body */
    {"allow GET,PUT https://*.test/x/**", "allow PUT https://a.test/x/*/y*", false},
    {"allow https://a.test/x/*", "allow https://a.test/x/**", true},
    {"allow https://a.test/x/*", "allow https://a.test/x/a%2Fb", true},
    {"allow https://a.test/x/*", "allow https://a.test/x/a?b exact", false},
    {"allow https://a.test/x exact", "allow https://a.test/x", true},
    {"allow https://a.test/x", "allow https://a.test/X", true},
    {"allow write https://a.test/x upload 2M", "allow write https://a.test/x upload 1M", false},
    {"allow write https://a.test/x upload 1M", "allow POST https://a.test/x upload 1M", true},
    {"allow write https://a.test/x upload 1M", "", true},
    {"deny POST https://a.test/x", "", true},
    {"deny POST https://a.test/x", "deny write https://.a.test/X/**", false},
    {"deny POST https://a.test/x", "deny a.test", false},
    {"deny GET https://a.test/x", "deny HEAD https://a.test/x", true},
    {"deny https://a.test/x", "deny https://a.test/x exact", true},
    {"inspect a.test", "", true},
    {"inspect a.test", "inspect *", false},
    {"inspect *", "inspect .a.test", true},
    {"", "secret A for a.test", true},
    {"secret A for a.test", "", true}, /* the workload would get the value */
    {"secret A for a.test", "secret B for a.test", true},
    {"secret A for a.test", "secret A for .a.test", true},
    {"secret A for .a.test", "secret A for a.test", true},
    {"secret A for .a.test b.a.test", "secret A for .a.test", false},
    {"secret A for a.test", "secret A for a.test header k", true},
    {"secret A for a.test header k", "secret A for a.test", true},
    {"secret A for a.test", "secret A for a.test optional", true},
    {"secret A for a.test", "secret A for a.test others", true},
    {"secret A for a.test optional others", "secret A for a.test", false},
    {"secret A for .a.test optional\nsecret A for a.test", "secret A for .a.test optional", true},
    {"", "sign a.test", true},
    {"sign a.test", "sign *", true},
    {"sign *", "sign a.test", false},
};

static void a_change_widens_unless_an_old_rule_covers_it(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
        CLEANUP(policy_freep) struct policy *before = policy_from_text(changes[i].before);
        CLEANUP(policy_freep) struct policy *after = policy_from_text(changes[i].after);

        if (policy_allows_more(before, after) != changes[i].widens)
            fail_msg("from '%s' to '%s'", changes[i].before, changes[i].after);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_change_widens_unless_an_old_rule_covers_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
