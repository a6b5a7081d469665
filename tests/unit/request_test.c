#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/inet.h"
#include "policy/grant.h"
#include "policy/request.h"
#include "policy_text.h"

#define AUTO_POLICY CLEANUP(policy_freep) struct policy *
#define AUTO_PORTS CLEANUP(portmap_clear) struct portmap

#define OK REASON_OK
#define NO_RULE REASON_NO_RULE
#define DENIED REASON_DENY_RULE
#define MALFORMED REASON_MALFORMED

static const struct policy_target host = {.name = "h.test"};

static struct policy_request request_for(const char *method, const char *path)
{
    return (struct policy_request){host, method, path, .port = HTTPS_PORT, .is_tls = true};
}

static struct request_decision decide(const struct policy *policy, const char *method,
                                      const char *path)
{
    const struct policy_request request = request_for(method, path);

    return policy_decide_request(policy, &request);
}

static enum reason reason_for(const struct policy *policy, const char *method, const char *path)
{
    return decide(policy, method, path).decision.reason;
}

static void expect_paths(const char *rules, enum reason reason, const char *const *paths)
{
    AUTO_POLICY policy = policy_from_text(rules);

    assert_non_null(policy);
    for (; *paths; paths++) {
        const struct request_decision got = decide(policy, "GET", *paths);

        if (got.decision.reason != reason || got.decision.allowed != (reason == OK) ||
            (reason == MALFORMED && !got.why))
            fail_msg("%.80s gets reason %d, not %d, under\n%s", *paths, got.decision.reason, reason,
                     rules);
    }
}

#define EXPECT(rules, reason, ...) expect_paths(rules, reason, (const char *[]){__VA_ARGS__, NULL})

static void wildcards_match_segments(void **state)
{
    (void)state;
    EXPECT("allow https://h.test/a/**", OK, "/a", "/a/", "/a/b/c", "/a?x=/../..", "/%61/b");
    EXPECT("allow https://h.test/a/**", NO_RULE, "/", "/ab", "/A/b", "/b/a", "*", "");
    EXPECT("allow https://h.test/a/*", OK, "/a/b", "/a/*", "/a/b%20c", "/a/b.", "/a/100%25");
    EXPECT("allow https://h.test/a/*", NO_RULE, "/a", "/a/", "/a/b/c");
    EXPECT("allow https://h.test/**/x*y*.js", OK, "/xy.js", "/a/b/xayby.js", "/x/xy.js.js");
    EXPECT("allow https://h.test/**/x*y*.js", NO_RULE, "/x/y.js", "/x.js", "/axy.js", "/xy.jsx");
    EXPECT("allow https://h.test/*", OK, "/", "/a");
    EXPECT("allow https://h.test/a%2A", OK, "/a*", "/a%2a");
    EXPECT("allow https://h.test/a%2A", NO_RULE, "/ab");
    EXPECT("allow https://h.test/Grüße", OK, "/Gr%c3%bc%C3%9Fe", "/Grüße");
    EXPECT("allow GET https://h.test/", NO_RULE, "/a");
}

static void no_spelling_leaves_an_allow(void **state)
{
    (void)state;
    EXPECT("allow https://h.test/pub/**", MALFORMED, "/pub/../x", "/pub/%2e%2E/x", "/pub/.%2e/x",
           "/pub/..%2fx", "/pub/%252e%252e%252fx", "/pub/%%32%65./x", "/pub/..;a/x", "/pub/..\\x",
           "/pub/..%5cx", "/pub/a//../../x", "/pub/..%00/x", "/pub/..#/x", "/pub/..%3f/x",
           "/pub/..%20/x", "/pub/.%09./x", "/pub/%u002e%u002e/x", "/pub/%c0%ae%c0%ae/x", "/pub/..",
           "/x/../pub/a", "//pub/a", "/pub%2fa", "/pub/a%2fb/../../x", "/pub/../../pub/a");
    EXPECT("allow https://h.test/pub/**", OK, "/pub/a/../b", "/pub//a", "/pub/a;b", "/pub/a%2fb",
           "/pub/%zz%", "/pub/a%00", "/pub/...", "/pub/a\\b", "/pub/./a");
    EXPECT("allow https://h.test/*.txt", MALFORMED, "/x%00.txt", "/x;.txt", "/x%23.txt",
           "/a%2fx.txt");
    EXPECT("allow https://h.test/a", MALFORMED, "/a/");
    EXPECT("allow https://h.test/*\nallow https://h.test/*/*", OK, "/@scope%2fname");
}

static void an_escaped_slash_in_a_rule_means_itself(void **state)
{
    static const char rule[] = "allow https://h.test/p/a%2fb/**";

    (void)state;
    EXPECT("allow https://h.test/@scope%2fname", OK, "/@scope%2fname", "/%40scope%2Fname");
    EXPECT("allow https://h.test/@scope%2fname", NO_RULE, "/@scope/name");
    EXPECT(rule, OK, "/p/a%2Fb", "/p/a%2Fb/files/src%2Fmain.c");
    EXPECT(rule, MALFORMED, "/p/a%2fb/../a/b/x", "/p/a%2fb/..%2fc");
    EXPECT("allow h.test\ndeny https://h.test/@scope%2fname", DENIED, "/@scope/name",
           "/@scope%2Fname");
}

static void no_spelling_slips_past_a_denial(void **state)
{
    static const char rules[] = "allow h.test\n"
                                "deny https://h.test/admin/keys\n"
                                "deny https://h.test/Ärger/**\n"
                                "deny https://h.test/a%20b/";

    (void)state;
    EXPECT(rules, DENIED, "/admin/keys", "/admin/keys/", "/ADMIN/Keys", "//admin///keys//",
           "/%61dmin/keys", "/%2561dmin/keys", "/admin%2fkeys", "/admin\\keys", "/admin;a/keys;b",
           "/x/../admin/keys", "/x/..;/admin/keys", "/../admin/./keys", "/admin./keys.%20",
           "/admin/keys%00.png", "/admin/keys#x", "/admin/keys%3Fx", "/admin/keys?x",
           "//x/admin/keys", "/admin/%2e%2e/../keys", "/admin/x%2fy/../keys", "/admin/%E2%84%AAeys",
           "/%C3%A4rger", "/a+b");
    EXPECT(rules, OK, "/admin", "/admin/keys/x", "/admin/keysx", "/b//c/../%2f;%zz\\", "/../x");
}

static void exact_compares_the_query(void **state)
{
    static const char allow[] = "allow GET https://h.test/p*/../é?id=7&q=* exact";
    static const char deny[] = "allow h.test\ndeny https://h.test/p?id=7 exact";

    (void)state;
    EXPECT(allow, OK, "/p*/../%c3%a9?id=7&q=*");
    EXPECT(allow, NO_RULE, "/px/../%c3%a9?id=7&q=*", "/p*/../%c3%a9?id=7&q=1", "/p*/../%c3%a9",
           "/%c3%a9?id=7&q=*");
    EXPECT("allow https://h.test exact", OK, "/");
    EXPECT("allow https://h.test exact", NO_RULE, "/?a", "/a");
    EXPECT(deny, DENIED, "/p?id=7", "/x/../P/?ID=%37", "/p?id=7#x");
    EXPECT(deny, OK, "/p", "/p?id=8");
}

static char *repeated(const char *start, const char *part, size_t times)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    fputs(start, out);
    while (times--)
        fputs(part, out);
    return text_stream_close(&stream);
}

static void a_hostile_path_is_refused_only_where_a_rule_cares(void **state)
{
    AUTO_FREE char *tangled = repeated("/pub", "/a;b//%2e/c%252fd\\e%09/f%20/../%u0041%23", 200);
    AUTO_FREE char *letters = repeated("/", "a", 60000);
    AUTO_FREE char *segments = repeated("", "/a", 30000);

    (void)state;
    EXPECT("allow h.test", OK, tangled, "*");
    EXPECT("allow read https://h.test", OK, tangled, "*", "/../..");
    EXPECT("allow h.test\ndeny POST https://h.test/admin", OK, tangled);
    EXPECT("allow h.test\ndeny https://h.test/admin", MALFORMED, tangled);
    EXPECT("allow https://h.test/pub/**", MALFORMED, tangled);
    EXPECT("allow https://h.test/*a*a*a*a*a*a*a*a*b\nallow https://h.test/**/a/**/a/**/a/**/a/**/b",
           NO_RULE, letters, segments);
}

static void a_path_may_be_as_long_as_the_limit(void **state)
{
    AUTO_FREE char *path = repeated("/", "a", POLICY_MAX_PATH - 1);
    AUTO_FREE char *rule = xasprintf("allow https://h.test%s", path);
    AUTO_FREE char *longer = xasprintf("%sa", rule);
    struct error error;
    char *normal;

    (void)state;
    EXPECT(rule, OK, path);
    assert_true(grant_normalize(longer + strlen("allow "), &normal, &error) < 0);
    assert_non_null(strstr(error.text, "8,192"));
}

static void verbs_match_methods(void **state)
{
    /* A letter for each request below: whether an allow matches it, a denial, both or neither. */
    static const struct {
        const char *verbs, *matches;
    } cases[] = {
        {"", "bbbbbbbbbb"},    {"read", "bbb-dddddd"}, {"write", "---bbbbbbb"},
        {"GET", "bd--dbbddd"}, {"POST", "---b---ddd"},
    };
    struct policy_request requests[] = {
        request_for("GET", "/?x_method=1&_methods"),
        request_for("HEAD", "/"),
        request_for("OPTIONS", "/"),
        request_for("POST", "/"),
        request_for("gEt", "/"),
        request_for("GET", "/"),
        request_for("GET", "/"),
        request_for("GET", "/"),
        request_for("GET", "/?a=1&_method=DELETE"),
        request_for("GET", "/?a;%5FMETHOD[]=PUT"),
    };

    (void)state;
    requests[5].has_body = requests[6].is_upgrade = requests[7].has_override = true;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *allow = xasprintf("allow %s https://h.test/**", cases[i].verbs);
        AUTO_FREE char *deny = xasprintf("allow h.test\ndeny %s https://h.test/**", cases[i].verbs);
        AUTO_POLICY allowing = policy_from_text(allow);
        AUTO_POLICY denying = policy_from_text(deny);
        char got[ARRAY_SIZE(requests) + 1] = "";

        for (size_t k = 0; k < ARRAY_SIZE(requests); k++)
            got[k] = "-adb"[policy_decide_request(allowing, &requests[k]).decision.allowed +
                            2 * !policy_decide_request(denying, &requests[k]).decision.allowed];
        assert_string_equal(got, cases[i].matches);
    }
}

static void a_path_override_is_every_path(void **state)
{
    static const struct {
        const char *rules;
        enum reason reason;
    } cases[] = {
        {"allow h.test", OK},
        {"allow GET https://h.test", OK},
        {"allow GET https://h.test/a/**", NO_RULE},
        {"allow GET https://h.test/a exact", NO_RULE},
        {"allow h.test\ndeny GET https://h.test/b\ndeny PUT https://h.test/c", DENIED},
        {"allow h.test\ndeny POST https://h.test/b", OK},
        {"allow h.test\nallow https://h.test/b upload 1K", MALFORMED},
    };
    struct policy_request request = request_for("GET", "/a");

    (void)state;
    request.has_path_override = true;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_POLICY policy = policy_from_text(cases[i].rules);

        assert_int_equal(policy_decide_request(policy, &request).decision.reason, cases[i].reason);
    }
}

static struct conditions conditions_at(const struct policy *policy, uint16_t port)
{
    AUTO_PORTS ports = policy_ports(policy, &host);
    const struct port_span *span = portmap_find(&ports, PORT_POINT(IPPROTO_TCP, port));

    return span ? span->conditions : (struct conditions){0};
}

static void a_rule_implies_its_lookup_and_port(void **state)
{
    AUTO_POLICY policy = policy_from_text("allow POST https://h.test:9000/a upload 1K zone z\n"
                                          "allow GET ws://*.test:9001 shared\n"
                                          "deny POST https://h.test:9000\n"
                                          "deny https://other.example/a\n"
                                          "inspect other.example");
    const struct conditions tls = {.until_ns[FORM_TLS] = FOREVER},
                            got = conditions_at(policy, 9000);
    const struct conditions http = {.until_ns[FORM_HTTP] = FOREVER};
    const struct conditions got_http = conditions_at(policy, 9001);
    AUTO_FREE char *rule =
        policy_rule_text(policy, policy_decide(policy, &host, IPPROTO_TCP, 9000).rule);
    struct policy_request request = request_for("GET", "/");

    (void)state;
    assert_memory_equal(&got, &tls, sizeof(got));
    assert_memory_equal(&got_http, &http, sizeof(got));
    assert_string_equal(rule, "allow POST https://h.test:9000/a upload 1K zone z");
    assert_true(policy_decide_lookup(policy, "h.test").allowed);
    assert_int_equal(policy_decide_lookup(policy, "other.example").reason, NO_RULE);
    assert_false(policy_decide(policy, &host, IPPROTO_TCP, HTTPS_PORT).allowed);
    request.port = 9001;
    assert_false(policy_decide_request(policy, &request).decision.allowed);
    request.is_tls = false;
    assert_true(policy_decide_request(policy, &request).decision.allowed);
}

static void a_plain_rule_admits_only_what_its_name_check_does(void **state)
{
    AUTO_POLICY policy = policy_from_text("allow h.test tcp 80,443,8080\n"
                                          "allow GET https://h.test:80\n"
                                          "deny https://h.test:8080/a");
    struct policy_request request = request_for("POST", "/a");

    (void)state;
    request.port = HTTP_PORT;
    assert_int_equal(policy_decide_request(policy, &request).decision.reason, NO_RULE);
    request.is_tls = false;
    assert_int_equal(policy_decide_request(policy, &request).decision.reason, OK);

    /* A denial holds for either scheme, and a connection cannot hide its name from it. */
    request.port = 8080;
    assert_int_equal(policy_decide_request(policy, &request).decision.reason, DENIED);
    assert_int_equal(conditions_at(policy, 8080).until_ns[FORM_ANY], 0);
    assert_int_equal(conditions_at(policy, 8080).until_ns[FORM_HTTP], FOREVER);
}

static void a_private_address_needs_the_option(void **state)
{
    AUTO_POLICY policy = policy_from_text("allow GET https://h.test private\n"
                                          "allow POST https://h.test");
    AUTO_POLICY public = policy_from_text("allow read https://h.test/a/**");
    struct policy_request request = request_for("POST", "/");
    struct address address;

    (void)state;
    assert_int_equal(inet_parse("10.1.2.3", &address), 0);
    request.target.address = &address;
    assert_int_equal(policy_decide_request(policy, &request).decision.reason, REASON_PRIVATE);
    request.target.in_hosts = true;
    assert_true(policy_decide_request(policy, &request).decision.allowed);
    request.target.in_hosts = false;
    request.method = "GET";
    assert_true(policy_decide_request(policy, &request).decision.allowed);

    CLEANUP(hint_clear)
    struct hint hint =
        hint_for(public, &(struct attempt){request.target, IPPROTO_TCP, .port = 443});

    assert_string_equal(hint.suggestion, "read https://h.test/a/** private");
}

static void caps_and_zones_come_with_the_decision(void **state)
{
    AUTO_POLICY policy = policy_from_text("allow h.test shared\n"
                                          "allow POST https://h.test/up upload 1K zone a\n"
                                          "allow https://other.test/x zone b");
    AUTO_POLICY later = policy_from_text("allow POST https://h.test/up upload 2K");
    const struct request_decision capped = decide(policy, "POST", "/x/../UP/");
    const struct cap listed = policy_rule_cap(policy, policy_next_capped_rule(policy, 0));

    (void)state;
    assert_true(capped.decision.allowed);
    assert_int_equal(capped.caps[0].limit, 1024);
    assert_int_equal(capped.caps[0].meter, listed.meter);
    assert_int_equal(capped.caps[0].meter, decide(later, "POST", "/up").caps[0].meter);
    assert_string_equal(policy_zone_name(policy, capped.zone), "a");
    assert_int_equal(decide(policy, "GET", "/up").caps[0].meter, 0);
    assert_int_equal(decide(policy, "GET", "/up").zone, 0);
    assert_true(policy_name_is_in_zone(policy, "h.test", capped.zone));
    assert_false(policy_name_is_in_zone(policy, "other.test", capped.zone));
}

static void a_ceiling_binds_requests(void **state)
{
    AUTO_POLICY loaded =
        policy_from_text_under("allow h.test", "allow read https://*.test upload 1K\n"
                                               "deny https://h.test/secret");
    AUTO_FREE char *packed = policy_pack(loaded);
    AUTO_POLICY policy = NULL;

    (void)state;
    assert_int_equal(policy_unpack(packed, &policy, &(struct error){0}), 0);
    assert_int_equal(decide(policy, "GET", "/").caps[0].limit, 1024);
    assert_true(decide(policy, "POST", "/").decision.beyond_ceiling);
    assert_true(policy_relay_needs(policy).decrypts);

    AUTO_FREE char *rule = policy_rule_text(policy, decide(policy, "GET", "/secret").decision.rule);

    assert_string_equal(rule, "deny https://h.test/secret");
}

static struct policy *with_grant(const struct policy *base, const char *rule, uint64_t until_ns)
{
    struct policy *granted = NULL;

    policy_with_grants(base, &(struct policy_grant){rule, until_ns}, 1, &granted,
                       &(struct error){0});
    return granted;
}

static void a_grant_beats_an_ask_until_it_ends(void **state)
{
    AUTO_POLICY base = policy_from_text("ask h.test\n"
                                        "allow https://h.test/own\n"
                                        "deny https://h.test/a/secret");
    AUTO_POLICY live = with_grant(base, "GET https://h.test/a/**", FOREVER);
    AUTO_POLICY ended = with_grant(base, "GET https://h.test/a/**", 1);
    AUTO_POLICY ended_plain = with_grant(base, "h.test", 1);

    (void)state;
    assert_int_equal(decide(live, "GET", "/a/b").decision.rule,
                     policy_find_rule(live, "allow GET https://h.test/a/**"));
    assert_true(policy_decide_lookup(live, "h.test").allowed);
    assert_int_equal(reason_for(live, "GET", "/a/secret"), DENIED);
    assert_int_equal(reason_for(live, "GET", "/own"), REASON_ASK);
    assert_int_equal(reason_for(ended, "GET", "/a/b"), REASON_ASK);
    assert_int_equal(reason_for(ended_plain, "GET", "/a/b"), REASON_ASK);
    assert_false(policy_decide_lookup(ended, "h.test").allowed);
}

static bool is_no_host(const void *context, const struct address *address)
{
    (void)context;
    (void)address;
    return false;
}

static void a_useless_or_dangerous_grant_is_refused(void **state)
{
    static const char open[] = "allow @internet\nallow @private\nallow * private";
    static const char denial[] = "deny write https://h.test/a/**";
    static const char reading[] = "allow read https://h.test/a/**";
    static const struct {
        const char *rules, *ceiling, *grant, *error;
    } cases[] = {
        {denial, open, "POST https://h.test/a/*", "no grant beats"},
        {denial, open, "GET,POST https://h.test/a/*", ""},
        {denial, open, "POST https://h.test/*", ""},
        {denial, open, "h.test", ""},
        {"deny h.test", open, "GET https://h.test", "no grant beats"},
        {denial, open, "@internet", "write 'allow *'"},
        {denial, open, "192.0.2.0/24", "would get round"},
        {denial, open, "@internet tcp 22", ""},
        {denial, open, "10.0.0.0/8", ""},
        {"allow 10.0.0.0/8\ndeny PUT https://*.test", open, "h.test private", "would get round"},
        {"allow h.test private\nallow 10.0.0.1 tcp 22",
         "allow *\nallow @private tcp 22\ndeny PUT https://h.test", "h.test tcp 22 private", ""},
        {"allow h.test private", "allow *\nallow @private\ndeny PUT https://h.test", "10.0.0.1",
         "would get round"},
        {"", reading, "POST https://h.test/a", "beyond"},
        {"", reading, "GET https://h.test/b", "beyond"},
        {"", reading, "GET https://h.test/a", ""},
        {"", reading, "h.test", ""},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_POLICY policy = policy_from_text_under(cases[i].rules, cases[i].ceiling);
        struct error error = {0};
        const int result =
            grant_check(policy, cases[i].grant, (struct host_test){is_no_host, NULL}, 0, &error);

        if ((result < 0) != (*cases[i].error != '\0') || !strstr(error.text, cases[i].error))
            fail_msg("granting '%s': '%s'", cases[i].grant, error.text);
    }

    /* As when a reload brings the denial. */
    AUTO_POLICY reloaded = policy_from_text(denial);

    assert_null(with_grant(reloaded, "@internet", FOREVER));
}

static void an_address_rule_opens_nothing_under_a_ceiling_of_names(void **state)
{
    AUTO_POLICY policy =
        policy_from_text_under("allow @internet", "allow * opaque\ndeny POST https://h.test");
    AUTO_PORTS nameless = policy_ports(policy, &(struct policy_target){0});

    (void)state;
    assert_false(portmap_allows_any(&nameless));
    assert_int_equal(conditions_at(policy, HTTPS_PORT).until_ns[FORM_ANY], 0);
    assert_int_equal(reason_for(policy, "POST", "/"), DENIED);
    assert_int_equal(reason_for(policy, "GET", "/"), OK);
}

static void rules_say_what_is_inspected(void **state)
{
    static const struct {
        const char *rules, *ceiling, *ports, *needs;
    } cases[] = {
        {"allow h.test tcp 22,443", NULL, "", ""},
        {"allow h.test tcp 1-100", NULL, "", "h"},
        {"allow h.test tcp 80 opaque\ndeny x.test", NULL, "", ""},
        {"ask h.test tcp 81 http", NULL, "", "h"},
        {"inspect *", NULL, "80 443 8443 ", "id"},
        {"inspect *.h.test", NULL, "", "id"},
        {"inspect .test\nallow h.test tcp 22\nallow https://h.test:9000\nallow *.test opaque", NULL,
         "80 8443 9000 ", "id"},
        {"allow h.test opaque", "allow *\ninspect *", "80 443 8443 ", "id"},
        {"allow GET http://h.test:81", NULL, "81 ", "hi"},
        {"deny GET https://*.test\nallow h.test opaque", NULL, "443 ", "id"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_POLICY policy = cases[i].ceiling
                                 ? policy_from_text_under(cases[i].rules, cases[i].ceiling)
                                 : policy_from_text(cases[i].rules);
        AUTO_PORTS ports = policy_inspected_ports(policy, &host);
        const struct policy_relay_needs needs = policy_relay_needs(policy);
        AUTO_FREE char *letters = xasprintf("%s%s%s", needs.checks_http ? "h" : "",
                                            needs.inspects ? "i" : "", needs.decrypts ? "d" : "");
        char listed[64] = "";

        for (size_t k = 0; k < ports.count; k++) {
            const uint16_t port = (uint16_t)ports.spans[k].last;

            snprintf(strchr(listed, '\0'), sizeof("65535 "), "%u ", port);
        }
        for (uint16_t port = 1; port <= 9001; port++)
            assert_int_equal(policy_inspects(policy, &host, port),
                             portmap_find(&ports, PORT_POINT(IPPROTO_TCP, port)) != NULL);
        assert_string_equal(listed, cases[i].ports);
        assert_string_equal(letters, cases[i].needs);
    }
}

static void a_hint_is_the_request_and_no_more(void **state)
{
    static const struct {
        const char *rules, *method, *path, *hint;
    } cases[] = {
        {"", "POST", "/a/B?token=1", "POST https://h.test/a/B"},
        {"", "GET", "/", "GET https://h.test/"},
        {"", "GET", "/**/'$(x)`!&é", "GET https://h.test/%2A%2A/%27%24%28x%29%60%21%26%C3%A9"},
        {"", "GET", "/@a%2fb", "GET https://h.test/@a%2Fb"},
        {"", "GET", "/a?_method=PUT", "write https://h.test/a"},
        {"", "read", "/a", "write https://h.test/a"},
        {"", "READ", "/a", "write https://h.test/a"},
        {"", "A,B'", "/a", "write https://h.test/a"},
        {"", "PUSH", "/a", "write https://h.test/a"},
        {"", "GET", "/a/../b", "none"},
        {"", "OPTIONS", "*", "none"},
        {"allow h.test", "GET", "/a", "none"},
        {"allow GET https://h.test upload 1K zone z", "PUT", "/a",
         "PUT https://h.test/a upload 1K zone z"},
        {"deny PUT https://h.test", "PUT", "/a", "deny-rule"},
        {"ask h.test", "PUT", "/a", "PUT https://h.test/a"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_POLICY policy = policy_from_text(cases[i].rules);
        const struct policy_request request = request_for(cases[i].method, cases[i].path);
        CLEANUP(hint_clear) struct hint hint = hint_for_request(policy, &request, 0);

        assert_string_equal(hint.suggestion ?: hint_obstacle_name(hint.obstacle) ?: "none",
                            cases[i].hint);
    }
}

static void no_hint_is_for_a_proxy(void **state)
{
    static const struct {
        const char *name;
        uint16_t port;
        bool is_proxy;
    } cases[] = {{"h.test", 3128, true},  {NULL, 3128, true},  {"proxy.test", 8080, true},
                 {"h.test", 8080, false}, {NULL, 8080, false}, {"proxy.test", 443, false}};
    AUTO_POLICY policy = policy_from_text("");
    struct address address;

    (void)state;
    assert_int_equal(inet_parse("10.1.2.3", &address), 0);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct attempt attempt = {
            {.name = cases[i].name, .address = &address}, IPPROTO_TCP, .port = cases[i].port};
        CLEANUP(hint_clear) struct hint hint = hint_for(policy, &attempt);

        assert_int_equal(hint.obstacle == OBSTACLE_PROXY, cases[i].is_proxy);
        assert_int_equal(hint.suggestion == NULL, cases[i].is_proxy);
    }
}

static void a_policy_with_no_request_rule_keeps_its_digest(void **state)
{
    AUTO_POLICY policy = policy_from_text(
        "allow https://a.test\nallow HTTPS://b.test/\nallow wss://c.test:9000 upload 1M\n"
        "deny http://d.test/\nallow read\nallow get tcp 80\nask https://e.test\nquiet f.test");

    (void)state;
    assert_string_equal(policy_digest(policy),
                        "sha256:66d770d6abf09c15423087b8b56d648f282221a264130a10128279842121e8dc");
    assert_false(policy_relay_needs(policy).inspects);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wildcards_match_segments),
        cmocka_unit_test(no_spelling_leaves_an_allow),
        cmocka_unit_test(an_escaped_slash_in_a_rule_means_itself),
        cmocka_unit_test(no_spelling_slips_past_a_denial),
        cmocka_unit_test(exact_compares_the_query),
        cmocka_unit_test(a_hostile_path_is_refused_only_where_a_rule_cares),
        cmocka_unit_test(a_path_may_be_as_long_as_the_limit),
        cmocka_unit_test(verbs_match_methods),
        cmocka_unit_test(a_path_override_is_every_path),
        cmocka_unit_test(a_rule_implies_its_lookup_and_port),
        cmocka_unit_test(a_plain_rule_admits_only_what_its_name_check_does),
        cmocka_unit_test(a_private_address_needs_the_option),
        cmocka_unit_test(caps_and_zones_come_with_the_decision),
        cmocka_unit_test(a_ceiling_binds_requests),
        cmocka_unit_test(a_grant_beats_an_ask_until_it_ends),
        cmocka_unit_test(a_useless_or_dangerous_grant_is_refused),
        cmocka_unit_test(an_address_rule_opens_nothing_under_a_ceiling_of_names),
        cmocka_unit_test(rules_say_what_is_inspected),
        cmocka_unit_test(a_hint_is_the_request_and_no_more),
        cmocka_unit_test(no_hint_is_for_a_proxy),
        cmocka_unit_test(a_policy_with_no_request_rule_keeps_its_digest),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
