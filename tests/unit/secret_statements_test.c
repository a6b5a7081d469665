/* The statements `secret` and `sign`. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "policy/grant.h"
#include "policy/lint.h"
#include "policy/request.h"
#include "policy/secrets.h"
#include "policy/widening.h"
#include "policy_text.h"
#include "random_policy.h"

#define AUTO_POLICY CLEANUP(policy_freep) struct policy *
#define PASTED "ghp_x7Kq2Vn9Lm4Rt8Wz3Bc6Df1Gh5Jp0Ys"

static char *faults_of(const char *text)
{
    struct text_stream stream;

    policy_free(policy_from_bytes(text, strlen(text), text_stream_open(&stream)));
    return text_stream_close(&stream);
}

static bool is_no_host(const void *context, const struct address *address)
{
    (void)context, (void)address;
    return false;
}

static char *warnings_of(const struct policy *policy)
{
    struct text_stream stream;

    policy_lint(policy, "/dev/null", (struct host_test){is_no_host, NULL},
                &(struct policy_reporter){policy_print_diagnostic, text_stream_open(&stream)});
    return text_stream_close(&stream);
}

/* Such as "A:x-key+ B", where a plus admits others. */
static char *secrets_at(const struct policy *policy, const char *host)
{
    struct policy_secret found[POLICY_MAX_SECRETS];
    const size_t count = policy_secrets_for(policy, host, found);
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    for (size_t i = 0; i < count; i++)
        fprintf(out, "%s%s%s%s%s", i ? " " : "", found[i].name, found[i].header ? ":" : "",
                found[i].header ?: "", found[i].admits_others ? "+" : "");
    return text_stream_close(&stream);
}

static bool inspects(const struct policy *policy, const char *name)
{
    return policy_inspects(policy, &(struct policy_target){.name = name}, HTTPS_PORT);
}

static void the_normal_form_has_a_line_for_each_host(void **state)
{
    AUTO_POLICY policy =
        policy_from_text("SECRET my_Key  FOR B.test.\t*.a.test OTHERS header X-Key "
                         "optional # why\r\nsign b.test .a.test b.test\nsign *");
    AUTO_FREE char *form = policy_normal_form(policy);

    (void)state;
    assert_string_equal(form, "secret my_Key for *.a.test header x-key optional others\n"
                              "secret my_Key for b.test header x-key optional others\n"
                              "sign *\nsign .a.test\nsign b.test\n");
    assert_false(policy_decide_lookup(policy, "b.test").allowed);
    assert_true(policy_relay_needs(policy).inspects_all);
}

static void a_bad_statement_names_its_cause_and_shows_no_value(void **state)
{
    static const char *const cases[][2] = {
        {"secret", "name of a variable"},
        {"secret for a.test", "name of a variable"},
        {"secret $A for a.test", "no $ or quotes"},
        {"secret A a.test", "'for' and the hosts"},
        {"secret A for", "a host is missing"},
        {"secret A for optional", "hosts come before"},
        {"secret A for a.test others.", "hosts come before"},
        {"secret A for a.test optinal", "did you mean 'optional'"},
        {"secret A for a.test others b.test", "hosts come first"},
        {"secret A for a.test, b.test", "no commas"},
        {"secret A for https://a.test", "no address, port or URL"},
        {"secret A for a.test:443", "no address, port or URL"},
        {"secret A for 192.0.2.1", "no address, port or URL"},
        {"secret A for @internet", "no address, port or URL"},
        {"secret A for *", "anyone can get a name"},
        {"secret A for *.com", "anyone can get a name"},
        {"secret A for .co.uk", "anyone can get a name"},
        {"secret A for api.*", "anyone can get a name"},
        {"secret A for example.co?", "anyone can get a name"},
        {"secret A for a.test *.github.io", "anyone can get a name"},
        {"secret A for *-team.github.io", "anyone can get a name"},
        {"secret A for *.amazonaws.com", "anyone can get a name"},
        {"secret A for a.test header", "header's name alone"},
        {"secret A for a.test header others", "header's name alone"},
        {"secret A for a.test header x header y", "one 'header'"},
        {"secret A for a.test header Host", "how a request is sent"},
        {"secret A for a.test header Content_Length", "how a request is sent"},
        {"secret A for a.test header User-Agent", "servers store"},
        {"secret A for a.test header x-amz-meta-note", "servers store"},
        {"secret PATH for a.test", "sets up the workload"},
        {"secret LD_PRELOAD for a.test", "sets up the workload"},
        {"secret https_proxy for a.test", "sets up the workload"},
        {"secret A=" PASTED " for a.test", "looks like a value"},
        {"secret A = " PASTED " for a.test", "looks like a value"},
        {"secret A " PASTED " for a.test", "looks like a value"},
        {"secret " PASTED " for a.test", "looks like a value"},
        {"secret A for a.test " PASTED, "looks like a value"},
        {"secret A for a.test a/" PASTED, "a host is a name"},
        {"secret A for a.test header X-Key:" PASTED, "header's name alone"},
        {"secret A for a.test header X-Key " PASTED, "hosts come first"},
        {"secrets A=" PASTED, "did you mean 'secret'"},
        {"sign", "a host is missing"},
        {"sign https://a.test/", "no address, port or URL"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *faults = faults_of(cases[i][0]);

        if (!strstr(faults, cases[i][1]) || strcasestr(faults, &PASTED[10]))
            fail_msg("'%s' gave: %s", cases[i][0], faults);
    }
}

static void there_is_room_for_each_secret_of_a_valid_policy(void **state)
{
    struct policy_secret found[POLICY_MAX_SECRETS];
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    (void)state;
    for (int i = 0; i < POLICY_MAX_SECRETS; i++)
        fprintf(out, "secret KEY_%d for a.test .a.test b.test\n", i);

    AUTO_FREE char *most = text_stream_close(&stream);
    AUTO_FREE char *more = xasprintf("%ssecret KEY_0 for a.test header x", most);
    AUTO_FREE char *faults = faults_of(more);
    AUTO_POLICY policy = policy_from_text(most);

    assert_int_equal(policy_secrets_for(policy, "a.test", found), POLICY_MAX_SECRETS);
    assert_non_null(strstr(faults, "limit of 64"));
}

static void a_ceiling_must_cover_the_name_the_hosts_the_header_and_others(void **state)
{
    static const struct {
        const char *policy, *ceiling, *at_host;
        bool fits;
    } cases[] = {
        {"secret A for x.a.test", "allow *", "", false},
        {"secret A for x.a.test", "secret B for x.a.test", "", false},
        {"secret A for x.a.test", "secret A for y.a.test", "", false},
        {"secret A for x.a.test optional", "secret A for *.a.test", "A", true},
        {"secret A for *.a.test", "secret A for x.a.test", "A", false},
        {"secret A for x.a.test header k", "secret A for x.a.test", "", false},
        {"secret A for x.a.test header k", "secret A for x.a.test header k", "A:k", true},
        {"secret A for x.a.test", "secret A for x.a.test header k others", "A", true},
        {"secret A for x.a.test others", "secret A for x.a.test", "", false},
        {"secret A for x.a.test others", "secret A for .a.test others", "A+", true},
        {"allow x.a.test", "secret A for x.a.test", "", true},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_POLICY policy = policy_from_text_under(cases[i].policy, cases[i].ceiling);
        AUTO_FREE char *found = secrets_at(policy, "x.a.test");
        struct error error;

        if (strcmp(found, cases[i].at_host) != 0 ||
            (policy_check_secret_ceiling(policy, "A", &error) == 0) != cases[i].fits)
            fail_msg("'%s' under '%s' gave '%s'", cases[i].policy, cases[i].ceiling, found);
    }
}

static void a_ceiling_alone_binds_signs_and_inspects_nothing(void **state)
{
    AUTO_POLICY policy =
        policy_from_text_under("allow a.test", "allow *\nsecret A for a.test\nsign *");
    const struct policy_relay_needs needs = policy_relay_needs(policy);
    struct policy_secret found[POLICY_MAX_SECRETS];
    struct error error;

    (void)state;
    assert_false(needs.inspects || needs.inspects_all || needs.decrypts);
    assert_false(inspects(policy, "a.test") || policy_signs(policy, "a.test"));
    assert_int_equal(policy_list_secrets(policy, found), 0);
    assert_int_equal(policy_check_signing(policy, false, &error), 0);
}

static void signing_needs_a_key_and_the_ceiling(void **state)
{
    AUTO_POLICY within = policy_from_text_under("sign a.test", "sign *");
    AUTO_POLICY beyond =
        policy_from_text_under("sign .a.test", "sign a.test\nsecret A for .a.test");
    struct error error;

    (void)state;
    assert_int_equal(policy_check_signing(within, true, &error), 0);
    assert_int_equal(policy_check_signing(within, false, &error), -EINVAL);
    assert_int_equal(policy_check_signing(beyond, true, &error), -EPERM);
    assert_true(policy_signs(beyond, "a.test"));
    assert_false(policy_signs(beyond, "b.a.test"));
}

static void an_absent_secret_leaves_the_rest_and_the_ceiling(void **state)
{
    AUTO_POLICY policy = policy_from_text_under(
        "secret A for a.test optional\nsecret B for b.test optional\nsecret B for c.test",
        "deny *");
    AUTO_POLICY expected =
        policy_from_text_under("secret B for b.test optional\nsecret B for c.test", "deny *");
    AUTO_POLICY rest =
        policy_without_secrets(policy, &(struct strings){(char *[]){(char[]){"A"}}, 1});
    struct policy_secret found[POLICY_MAX_SECRETS];

    (void)state;
    assert_int_equal(policy_list_secrets(policy, found), 2);
    assert_true(found[0].is_optional && !found[1].is_optional);
    assert_string_equal(policy_digest(rest), policy_digest(expected));
    assert_true(inspects(policy, "a.test") && !inspects(rest, "a.test"));
}

static void a_grant_keeps_the_secrets_and_adds_none(void **state)
{
    static const char *const texts[] = {"secret A for b.test", "b.test secret A", "sign b.test"};
    AUTO_POLICY policy = policy_from_text("secret A for a.test");
    AUTO_POLICY granted = NULL;
    struct error error;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        assert_int_equal(policy_with_grants(policy, &(struct policy_grant){texts[i], FOREVER}, 1,
                                            &granted, &error),
                         -EINVAL);
    assert_int_equal(
        policy_with_grants(policy, &(struct policy_grant){"*.test", FOREVER}, 1, &granted, &error),
        0);

    AUTO_FREE char *own = secrets_at(granted, "a.test");
    AUTO_FREE char *other = secrets_at(granted, "b.test");

    assert_string_equal(own, "A");
    assert_string_equal(other, "");
    assert_true(inspects(granted, "a.test"));
}

/* Adding it needs no review, since it opens nothing. */
static void a_bare_ask_does_not_end_inspection(void **state)
{
    AUTO_POLICY policy = policy_from_text("allow a.test\nsecret A for a.test\nask * opaque");
    CLEANUP(portmap_clear)
    struct portmap ports =
        policy_inspected_ports(policy, &(struct policy_target){.name = "a.test"});

    (void)state;
    assert_true(inspects(policy, "a.test"));
    assert_non_null(portmap_find(&ports, TCP_FIRST + HTTPS_PORT));
}

static void the_kernel_holds_its_host_to_a_lookup_beside_address_rules(void **state)
{
    AUTO_POLICY policy = policy_from_text("allow @internet\nsecret A for a.test\nsign b.test");
    struct policy_table table = {0};
    struct error error;

    (void)state;
    assert_int_equal(policy_compile(policy, &table, &error), 0);
    assert_int_equal(table.name_rule_count, 2);
    policy_table_clear(&table);
}

static void check_warns_of_what_does_nothing_or_lets_a_foreign_key_by(void **state)
{
    static const char *const cases[][2] = {
        {"secret A for a.test", "no rule opens a.test"},
        {"sign *.a.test\nallow a.test", "no rule opens *.a.test"},
        {"secret A for a.test\nallow *.test\ndeny a.test", "no rule opens"},
        {"secret A for a.test\nallow a.test tcp 80,443", NULL},
        {"secret A for a.test\nask a.test", NULL},
        {"secret A for *.a.test\nallow read https://x.a.test", NULL},
        {"secret A for a.test\nallow a.test tcp 9443 tls", NULL},
        {"secret A for a.test\nallow a.test tcp 9443", "port 9443 with no inspection"},
        {"secret A for *.a.test\nallow x.a.test opaque", "port 443 with no inspection"},
        {"secret A for github.com\nuse github", "add 'deny github.com tcp 22'"},
        {"secret A for github.com\nuse github\ndeny github.com tcp 22", NULL},
        {"secret A for github.com\nuse github read", NULL},
        {"secret A for a.test others\nallow a.test opaque\nallow @internet", NULL},
        {"secret A for a.test\nallow @internet", "gives no name"},
        {"secret A for a.test\nallow a.test\nallow 192.0.2.0/24", "gives no name"},
        {"secret A for a.test\nallow a.test\nallow @internet tcp 22\nallow @private", NULL},
        {"secret A for a.test\nallow a.test private\nallow 10.0.0.0/8", "gives no name"},
        {"sign a.test\nallow @internet", NULL},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_POLICY policy = policy_from_text(cases[i][0]);
        AUTO_FREE char *warnings = warnings_of(policy);

        if (cases[i][1] ? !strstr(warnings, cases[i][1]) : *warnings)
            fail_msg("'%s' gave: %s", cases[i][0], warnings);
    }

    AUTO_POLICY beyond = policy_from_text_under("secret A for a.test\nallow a.test", "allow *");
    AUTO_FREE char *warnings = warnings_of(beyond);

    assert_non_null(strstr(warnings, "the ceiling has no statement"));
}

static const char *const hosts[] = {"a.test", "x.a.test", "y.a.test", "z.x.a.test", "b.test"};

static struct policy *random_statements(struct random *random, bool may_sign)
{
    static const char *const patterns[] = {"a.test",   "*.a.test",  ".a.test", "x.a.test",
                                           "?.a.test", ".x.a.test", "b.test"};
    static const char *const options[] = {"", "", "", " header k", " optional", " others"};
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    for (unsigned count = random_below(random, 4); count > 0; count--) {
        const char *pattern = RANDOM_PICK(random, patterns), *option = RANDOM_PICK(random, options);

        if (may_sign && random_below(random, 4) == 0)
            fprintf(out, "sign %s\n", pattern);
        else
            fprintf(out, "secret %c for %s%s\n", random_below(random, 8) ? 'A' : 'B', pattern,
                    option);
    }

    AUTO_FREE char *text = text_stream_close(&stream);

    return policy_from_text(text);
}

static void random_statements_survive_packing_and_inspect_just_their_hosts(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 300; seed++) {
        AUTO_POLICY loaded = random_statements(&(struct random){seed}, true);
        AUTO_FREE char *packed = policy_pack(loaded);
        AUTO_POLICY policy = NULL;
        struct error error;

        assert_int_equal(policy_unpack(packed, &policy, &error), 0);
        for (size_t i = 0; i < ARRAY_SIZE(hosts); i++) {
            AUTO_FREE char *found = secrets_at(policy, hosts[i]);
            CLEANUP(portmap_clear)
            struct portmap ports =
                policy_inspected_ports(policy, &(struct policy_target){.name = hosts[i]});

            assert_int_equal(inspects(policy, hosts[i]), *found || policy_signs(loaded, hosts[i]));
            assert_int_equal(inspects(policy, hosts[i]), ports.count > 0);
        }
    }
}

/* Whether each header that may carry a secret there in `policy` may in `other` too. */
static bool brokers_as_much(const struct policy *policy, const struct policy *other,
                            const char *host, bool may_admit_others)
{
    struct policy_secret own[POLICY_MAX_SECRETS], others[POLICY_MAX_SECRETS];
    const size_t count = policy_secrets_for(other, host, others);

    for (size_t i = policy_secrets_for(policy, host, own); i-- > 0;) {
        bool is_found = false;

        for (size_t k = 0; k < count; k++)
            is_found |= string_equal(own[i].name, others[k].name) &&
                        (!own[i].header || others[k].header) &&
                        (may_admit_others || !own[i].admits_others || others[k].admits_others);
        if (!is_found)
            return false;
    }
    return true;
}

static void a_change_that_passes_review_gives_no_host_more_or_less(void **state)
{
    size_t passed = 0;

    (void)state;
    for (uint64_t seed = 0; seed < 4000; seed++) {
        struct random random = {seed};
        AUTO_POLICY before = random_statements(&random, seed % 2);
        AUTO_POLICY after = random_statements(&random, seed % 2);

        if (policy_allows_more(before, after))
            continue;
        passed += !string_equal(policy_digest(before), policy_digest(after));
        for (size_t i = 0; i < ARRAY_SIZE(hosts); i++)
            if (!brokers_as_much(after, before, hosts[i], false) ||
                !brokers_as_much(before, after, hosts[i], true) ||
                policy_signs(after, hosts[i]) > policy_signs(before, hosts[i]))
                fail_msg("seed %ju, at %s", (uintmax_t)seed, hosts[i]);
    }
    assert_true(passed > 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_normal_form_has_a_line_for_each_host),
        cmocka_unit_test(a_bad_statement_names_its_cause_and_shows_no_value),
        cmocka_unit_test(there_is_room_for_each_secret_of_a_valid_policy),
        cmocka_unit_test(a_ceiling_must_cover_the_name_the_hosts_the_header_and_others),
        cmocka_unit_test(a_ceiling_alone_binds_signs_and_inspects_nothing),
        cmocka_unit_test(signing_needs_a_key_and_the_ceiling),
        cmocka_unit_test(an_absent_secret_leaves_the_rest_and_the_ceiling),
        cmocka_unit_test(a_grant_keeps_the_secrets_and_adds_none),
        cmocka_unit_test(a_bare_ask_does_not_end_inspection),
        cmocka_unit_test(the_kernel_holds_its_host_to_a_lookup_beside_address_rules),
        cmocka_unit_test(check_warns_of_what_does_nothing_or_lets_a_foreign_key_by),
        cmocka_unit_test(random_statements_survive_packing_and_inspect_just_their_hosts),
        cmocka_unit_test(a_change_that_passes_review_gives_no_host_more_or_less),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
