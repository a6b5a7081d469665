/* What policies decide, case by case. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/inet.h"
#include "policy/lint.h"
#include "policy/query.h"
#include "policy_text.h"

struct example {
    const char *policy;
    const char *destination;
    const char *resolves_to;
    enum reason expected;
    bool is_host;
};

#define EXAMPLE(text, to, reason, ...)                                                             \
    {                                                                                              \
        .policy = (text), .destination = (to), .expected = REASON_##reason, __VA_ARGS__            \
    }

static void check_examples(const struct example *examples, size_t count)
{
    for (const struct example *example = examples; example < examples + count; example++) {
        CLEANUP(policy_freep) struct policy *policy = policy_from_text(example->policy);
        struct policy_query query;
        struct error error;

        assert_non_null(policy);
        assert_int_equal(policy_parse_query(example->destination, &query, &error), 0);
        if (example->resolves_to)
            query.has_address = inet_parse(example->resolves_to, &query.address) == 0;

        const struct policy_target target = {*query.name ? query.name : NULL,
                                             query.has_address ? &query.address : NULL,
                                             example->is_host, false};
        const struct policy_decision got =
            policy_decide(policy, &target, query.protocol, query.port);

        if (got.reason != example->expected || got.allowed != (got.reason == REASON_OK))
            fail_msg("'%s' gives reason %d for %s", example->policy, got.reason,
                     example->destination);
    }
}

static void names_match_by_label(void **state)
{
    static const struct example examples[] = {
        EXAMPLE("", "a.test", NO_RULE),
        EXAMPLE("allow a.test", "a.test", OK),
        EXAMPLE("allow a.test", "a.test:80", NO_RULE),
        EXAMPLE("allow a.test", "a.test:443/udp", NO_RULE),
        EXAMPLE("allow a.test", "x.a.test", NO_RULE),
        EXAMPLE("allow *.a.test", "a.test", NO_RULE),
        EXAMPLE("allow *.a.test", "x.y.a.test", OK),
        EXAMPLE("allow .a.test", "a.test", OK),
        EXAMPLE("allow .a.test", "xa.test", NO_RULE),
        EXAMPLE("allow .a.test", "a.test.evil.test", NO_RULE),
        EXAMPLE("allow *-api.a.test", "eu-api.a.test", OK),
        EXAMPLE("allow *-api.a.test", "x.eu-api.a.test", NO_RULE),
        EXAMPLE("allow a?b.test", "a.b.test", NO_RULE),
        EXAMPLE("allow *", "anything", OK),
        EXAMPLE("allow *", "192.0.2.1", NO_RULE),
        EXAMPLE("allow .a.test\ndeny x.a.test", "x.a.test", DENY_RULE),
        EXAMPLE("allow a.test\ndeny 192.0.2.0/24", "a.test", DENY_RULE, .resolves_to = "192.0.2.1"),
    };

    (void)state;
    check_examples(examples, ARRAY_SIZE(examples));
}

static void guarded_ranges_need_their_own_rule(void **state)
{
    static const struct example examples[] = {
        EXAMPLE("allow 0.0.0.0/0", "203.0.113.9/icmp", OK),
        EXAMPLE("allow 0.0.0.0/0", "10.0.0.1", PRIVATE),
        EXAMPLE("allow 0.0.0.0/0", "168.63.129.16", METADATA),
        EXAMPLE("allow 0.0.0.0/0", "2001:db8::1", NO_RULE),
        EXAMPLE("allow ::/0", "::ffff:203.0.113.9", NO_RULE),
        EXAMPLE("allow ::/0", "64:ff9b::203.0.113.9", OK),
        EXAMPLE("allow ::/0\ndeny 203.0.113.0/24", "64:ff9b::203.0.113.9", DENY_RULE),
        EXAMPLE("allow ::/0\ndeny 203.0.113.0/29", "64:ff9b::203.0.113.9", OK),
        EXAMPLE("allow 203.0.113.9", "64:ff9b::203.0.113.9", NO_RULE),
        EXAMPLE("allow ::/0", "64:ff9b::10.0.0.1", PRIVATE),
        EXAMPLE("allow ::/0", "2002:c0a8:101::1", PRIVATE),
        EXAMPLE("allow ::/0", "2001:0:cb00:7109::1", PRIVATE),
        EXAMPLE("allow ::/0", "::1", PRIVATE),
        EXAMPLE("allow @private", "64:ff9b::169.254.169.254", METADATA),
        EXAMPLE("allow 10.0.0.0/7", "10.0.0.1", PRIVATE),
        EXAMPLE("allow 10.0.0.0/8", "10.0.0.1", OK),
        EXAMPLE("allow 100.64.0.0/10", "100.100.100.200", METADATA),
        EXAMPLE("allow fc00::/7", "fd00:ec2::254", METADATA),
        EXAMPLE("allow 169.254.0.0/16", "169.254.1.1", OK),
        EXAMPLE("allow 169.254.0.0/16", "169.254.169.254", METADATA),
        EXAMPLE("allow 169.254.169.254", "169.254.169.254", OK),
        EXAMPLE("allow a.test", "a.test", PRIVATE, .resolves_to = "10.0.0.1"),
        EXAMPLE("allow a.test private", "a.test", OK, .resolves_to = "10.0.0.1"),
        EXAMPLE("allow a.test private", "a.test", METADATA, .resolves_to = "fe80::1"),
        EXAMPLE("allow @internet", "192.0.2.1", PRIVATE, .is_host = true),
        EXAMPLE("allow 192.0.2.0/24", "192.0.2.1", PRIVATE, .is_host = true),
        EXAMPLE("allow 192.0.2.1", "192.0.2.1", OK, .is_host = true),
        EXAMPLE("allow @private", "192.0.2.1", OK, .is_host = true),
        EXAMPLE("allow @host", "192.0.2.1", OK, .is_host = true),
        EXAMPLE("allow @host", "10.0.0.1", PRIVATE),
        EXAMPLE("allow @private\ndeny @host", "10.0.0.1", DENY_RULE, .is_host = true),
    };

    (void)state;
    check_examples(examples, ARRAY_SIZE(examples));
}

static void a_lookup_needs_a_port_that_remains(void **state)
{
    static const struct example examples[] = {
        EXAMPLE("", "a.test", NO_RULE),
        EXAMPLE("allow a.test udp 123", "a.test", OK),
        EXAMPLE("allow 0.0.0.0/0", "a.test", NO_RULE),
        EXAMPLE("allow @internet tcp 22", "a.test", OK),
        EXAMPLE("allow @internet\ndeny a.test", "a.test", DENY_RULE),
        EXAMPLE("allow @internet tcp 22\ndeny a.test tcp 22", "a.test", OK),
        EXAMPLE("allow a.test\ndeny a.test tcp 443", "a.test", DENY_RULE),
        EXAMPLE("allow a.test tcp 22,443\ndeny a.test tcp 443", "a.test", OK),
        EXAMPLE("allow a.test\ndeny @internet", "a.test", DENY_RULE),
        EXAMPLE("allow a.test private\ndeny @internet", "a.test", OK),
        EXAMPLE("allow a.test", "_http._tcp.a.test", OK),
        EXAMPLE("allow a.test", "_secret._tcp.a.test", NO_RULE),
        EXAMPLE("allow a.test", "_http._tcp._http._tcp.a.test", NO_RULE),
        EXAMPLE("allow .test\ndeny a.test", "_http._tcp.a.test", DENY_RULE),
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
        CLEANUP(policy_freep) struct policy *policy = policy_from_text(examples[i].policy);

        if (policy_decide_lookup(policy, examples[i].destination).reason != examples[i].expected)
            fail_msg("'%s' misjudges %s", examples[i].policy, examples[i].destination);
    }
}

static void icmp_covers_both_families(void **state)
{
    CLEANUP(policy_freep) struct policy *policy = policy_from_text("allow @internet icmp");
    const struct policy_target target = {.name = "a.test"};

    (void)state;
    assert_true(policy_decide(policy, &target, IPPROTO_ICMP, 0).allowed);
    assert_true(policy_decide(policy, &target, IPPROTO_ICMPV6, 0).allowed);
    assert_false(policy_decide(policy, &target, IPPROTO_GRE, 0).allowed);
}

static void adding_ports_drops_denials(void **state)
{
    CLEANUP(portmap_clear) struct portmap into = {0};
    CLEANUP(portmap_clear) struct portmap other = {0};

    (void)state;
    portmap_append(&into, 10, 19, ACTION_ALLOW);
    portmap_append(&into, 20, 29, ACTION_DENY);
    portmap_append(&other, 20, 24, ACTION_ALLOW);
    portmap_append(&other, 40, 49, ACTION_DENY);
    portmap_add_allowed(&into, &other);
    assert_int_equal(into.count, 1);
    assert_int_equal(into.spans->first, 10);
    assert_int_equal(into.spans->last, 24);
    assert_int_equal(into.spans->action, ACTION_ALLOW);
}

static void a_newer_packed_form_is_refused(void **state)
{
    struct policy *policy = NULL;
    struct error error;

    (void)state;
    assert_int_equal(policy_unpack("egressctl-policy 2\n", &policy, &error), -ENOTSUP);
    assert_non_null(strstr(error.text, "version 2"));
}

static void keep_message(const struct policy_diagnostic *diagnostic, void *message)
{
    error_set(message, 0, "%s", diagnostic->message);
}

static bool is_never_host(const void *context, const struct address *address)
{
    (void)context, (void)address;
    return false;
}

static void a_name_in_the_hosts_file_draws_no_warning(void **state)
{
    static const char hosts[] = "# 10.0.0.9 cache\n10.0.0.7\tother DB\n";
    CLEANUP(policy_freep)
    struct policy *policy =
        policy_from_text("allow cache\nallow db tcp 5432\nallow localhost\ndeny @internet");
    AUTO_CLOSE const int fd = policy_memory_file(hosts, strlen(hosts));
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
    struct error last = {""};

    (void)state;
    policy_lint(policy, path, (struct host_test){is_never_host, NULL},
                &(struct policy_reporter){keep_message, &last});
    assert_non_null(strstr(last.text, "write 'allow cache tcp 443 private'"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_match_by_label),
        cmocka_unit_test(guarded_ranges_need_their_own_rule),
        cmocka_unit_test(a_lookup_needs_a_port_that_remains),
        cmocka_unit_test(icmp_covers_both_families),
        cmocka_unit_test(adding_ports_drops_denials),
        cmocka_unit_test(a_newer_packed_form_is_refused),
        cmocka_unit_test(a_name_in_the_hosts_file_draws_no_warning),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
