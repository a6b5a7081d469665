/* The verbs that look into a body, and `ask` on requests. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "policy/grant.h"
#include "policy/widening.h"
#include "policy_text.h"
#include "verbs_request.h"

#define AUTO_POLICY CLEANUP(policy_freep) struct policy *

#define OK REASON_OK
#define NO_RULE REASON_NO_RULE
#define DENIED REASON_DENY_RULE
#define MALFORMED REASON_MALFORMED
#define ASKED REASON_ASK

#define FETCH_REFS "/info/refs?service=git-upload-pack"
#define PUSH_REFS "/info/refs?service=git-receive-pack"
#define PUSH "POST /a/app.git/git-receive-pack push"
#define BATCH "POST /a/app.git/info/lfs/objects/batch "

static void expect_under(const struct policy *policy, enum reason reason, const char *const *texts)
{
    assert_non_null(policy);
    for (; *texts; texts++) {
        CLEANUP(sample_clear) struct sample sample = {0};

        sample_parse(&sample, *texts);

        const struct request_decision got = sample_decide(policy, &sample);
        AUTO_FREE char *rules = policy_normal_form(policy);

        if (got.decision.reason != reason || got.decision.allowed != (reason == OK) || got.needs)
            fail_msg("%s gets reason %d, not %d, under\n%s", *texts, got.decision.reason, reason,
                     rules);
    }
}

static void expect(const char *rules, enum reason reason, const char *const *texts)
{
    AUTO_POLICY policy = policy_from_text(rules);

    expect_under(policy, reason, texts);
}

#define EXPECT(rules, reason, ...) expect(rules, reason, (const char *[]){__VA_ARGS__, NULL})
#define EXPECT_UNDER(policy, reason, ...)                                                          \
    expect_under(policy, reason, (const char *[]){__VA_ARGS__, NULL})

static struct request_decision decide(const char *rules, const char *text, bool reads_body)
{
    AUTO_POLICY policy = policy_from_text(rules);
    CLEANUP(sample_clear) struct sample sample = {0};

    sample_parse(&sample, text);
    return reads_body ? sample_decide(policy, &sample)
                      : policy_decide_request(policy, &sample.request);
}

static void fetch_admits_a_clone_and_no_more(void **state)
{
    static const char *const rules[] = {
        "allow fetch https://h.test/a/app",    "allow fetch https://h.test/a/app.git/",
        "allow fetch https://h.test/a/a*p",    "allow read https://h.test/a/app",
        "allow read https://h.test/a/app.git", "allow read https://h.test/a/app/**"};

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
        EXPECT(rules[i], OK, "GET /a/app" FETCH_REFS, "GET /a/app.git" FETCH_REFS,
               "POST /a/app/git-upload-pack fetch", "POST /a/app.git/git-upload-pack fetch",
               BATCH "download", "GET /a/app.git/info/lfs/objects/0a1b");
        EXPECT(rules[i], NO_RULE, "GET /a/app2" FETCH_REFS, "GET /a/App" FETCH_REFS, PUSH " main",
               BATCH "upload", "PUT /a/app/git-upload-pack fetch",
               "POST /a/app/git-upload-pack?x fetch", "POST /a/app/git-upload-pack fetch override",
               "POST /a/app/git-upload-pack fetch elsewhere", "GET /a/app.git" FETCH_REFS "&x",
               "GET /a/app.git/info/refs", "PUT /a/app.git/info/lfs/objects/0a1b bad");
        EXPECT(rules[i], MALFORMED, "POST /a/app/git-upload-pack bad", BATCH "bad");
    }
    EXPECT("allow fetch https://h.test", NO_RULE, "GET /a", "GET /a" PUSH_REFS);
    EXPECT("allow fetch https://h.test", OK, "GET " FETCH_REFS, "GET /a/b/c" FETCH_REFS);
    EXPECT("allow fetch https://h.test/a/*t", NO_RULE, "GET /a/app.git" FETCH_REFS);
    EXPECT("allow fetch https://h.test/a/**", MALFORMED, "POST /a/../b/git-upload-pack fetch");
    EXPECT("allow fetch https://h.test/a%2Fb", OK, "POST /a%2fb.git/git-upload-pack fetch");
    EXPECT("allow read https://h.test/a exact", NO_RULE, "POST /a/git-upload-pack fetch");
}

static void read_admits_no_post_that_a_server_could_route_elsewhere(void **state)
{
    (void)state;
    EXPECT("allow read https://h.test", NO_RULE, "POST /gists;/git-upload-pack fetch",
           "POST /gists%3F/git-upload-pack fetch", "POST /gists#/git-upload-pack fetch",
           "POST /gists%00/git-upload-pack fetch", "POST /gists?/git-upload-pack fetch",
           "POST /gists fetch", "POST /agit-upload-pack fetch");
}

static void write_is_whatever_read_is_not(void **state)
{
    static const char denial[] = "allow h.test\ndeny write https://h.test/a/app/**";

    (void)state;
    EXPECT(denial, OK, "POST /a/app/git-upload-pack fetch", BATCH "download",
           "POST /a/app.git/x bad");
    EXPECT(denial, DENIED, "POST /a/app/git-upload-pack bad", BATCH "upload", BATCH "bad",
           PUSH " x");
    EXPECT("allow write https://h.test", NO_RULE, "POST /a/git-upload-pack fetch",
           BATCH "download");
    EXPECT("allow write https://h.test", OK, "POST /a/git-upload-pack bad", PUSH " x");
}

static void branch_admits_only_its_branches(void **state)
{
    static const char rules[] = "allow push https://h.test/a/app branch agent/*,v*-rc\n"
                                "allow push https://h.test/a/* branch docs,f%C3%BCnf%2C";

    (void)state;
    EXPECT(rules, OK, PUSH " agent/x", PUSH " agent/fix/x docs v1-rc-rc", PUSH " fünf,", PUSH,
           "GET /a/app" PUSH_REFS, BATCH "upload", "POST /a/app.git/info/lfs/locks/verify bad",
           "PUT /a/app.git/info/lfs/objects/0a1b/12 bad", "POST /a/app.git/info/lfs/verify bad");
    EXPECT(rules, NO_RULE, PUSH " main", PUSH " agent/x main", PUSH " main agent/x", PUSH " agent",
           PUSH " Agent/x", PUSH " :agent/x", PUSH " agent/x refs/tags/agent/x", PUSH " docs/x",
           PUSH " refs/for/agent/x", PUSH " agent/../main", PUSH " v1-rc2", PUSH " agent/x options",
           "POST /a/other/git-receive-pack push agent/x", "GET /a/app" FETCH_REFS, BATCH "download",
           "POST /a/app.git/info/lfs/locks bad");
    EXPECT(rules, MALFORMED, "POST /a/app/git-receive-pack bad");
    EXPECT("allow push https://h.test/a/app", OK, PUSH " :main refs/tags/v1 options");
}

static void many_refs_pass_unless_the_path_is_hostile_too(void **state)
{
    static const char rule[] = "allow push https://h.test branch a";
    enum {
        REFS = 40000,
        PATH = 8000
    };
    AUTO_FREE char *refs = xcalloc(REFS + 1, strlen(" a"));

    (void)state;
    for (char *end = refs; end < refs + REFS * strlen(" a");)
        end = stpcpy(end, " a");

    AUTO_FREE char *usual = xasprintf(PUSH "%s", refs);
    AUTO_FREE char *last_is_bad = xasprintf("%s b", usual);
    AUTO_FREE char *hostile = xasprintf("POST /%0*d/git-receive-pack push%s", PATH, 0, refs);

    EXPECT(rule, OK, usual);
    EXPECT(rule, NO_RULE, last_is_bad);
    EXPECT(rule, MALFORMED, hostile);
}

static void a_denial_catches_whatever_might_be_its_verb(void **state)
{
    static const char branch[] = "allow h.test\ndeny push https://h.test/a/app branch main";
    static const char fetch[] = "allow h.test\ndeny fetch https://h.test/a/app.git";

    (void)state;
    EXPECT(branch, DENIED, PUSH " main", PUSH " x :main", PUSH " MAIN", PUSH " x/../main",
           PUSH " x options", "PUT /A/App.GIT/Git-Receive-Pack/ push main",
           "POST /a/app%2egit/git-receive-%70ack push main",
           "POST /a/app/git-receive-pac%E2%84%AA push main",
           "POST /a/app.git/.git/git-receive-pack push main",
           "POST /x/../a//app/git-receive-pack;x push main",
           "POST /a/app%2fgit-receive-pack?x push main",
           "GET /a/app/git-receive-pack push main override", "POST /x bad elsewhere");
    EXPECT(branch, MALFORMED, "POST /a/app/git-receive-pack bad",
           "POST /a/app/git-receive-pack/ bad");
    EXPECT(branch, OK, PUSH " x main2 refs/tags/main", PUSH, "GET /a/app" PUSH_REFS, BATCH "upload",
           "POST /a/other/git-receive-pack bad", "POST /a/app/issues bad", "GET /x elsewhere");
    EXPECT("allow h.test\ndeny push https://h.test", DENIED, "GET /a" PUSH_REFS, BATCH "upload",
           "GET /a/info/refs?x&service=git-%72eceive-pack", "POST /a/git-receive-pack bad");
    EXPECT(fetch, DENIED, "GET /a/app" FETCH_REFS, "HEAD /a/app/info/refs", BATCH "download",
           "POST /a/app/git-upload-pack bad", "GET /a/app.git/objects/ab/cdef",
           "GET /a/app/objects/pack/pack-0a.pack");
    EXPECT(fetch, MALFORMED, BATCH "bad");
    EXPECT(fetch, OK, "GET /a/app", "GET /a/app" PUSH_REFS, BATCH "upload");
    EXPECT("allow h.test\ndeny https://h.test/a/app/**", DENIED, "GET /a/app.git" FETCH_REFS,
           PUSH " x");
}

static void query_admits_a_post_of_queries(void **state)
{
    static const char rule[] = "allow query https://h.test/graphql";
    static const char denial[] = "allow h.test\ndeny query https://h.test/graphql";

    (void)state;
    EXPECT(rule, OK, "POST /graphql query");
    EXPECT(rule, NO_RULE, "POST /graphql mutation", "POST /graphql?query=mutation query",
           "GET /graphql?query=x", "PUT /graphql query", "POST /graphql query override",
           "POST /graphql/x query", "POST /graphql query elsewhere");
    EXPECT(rule, MALFORMED, "POST /graphql bad");
    EXPECT("allow query https://h.test/graphql?v=2 exact", OK, "POST /graphql?v=2 query");
    EXPECT(denial, DENIED, "POST /GraphQL/ query", "GET /graphql?query=x",
           "POST /graphql?query=x mutation");
    EXPECT(denial, MALFORMED, "POST /graphql bad");
    EXPECT(denial, OK, "POST /graphql mutation");
    assert_string_equal(decide(rule, "POST /graphql bad", true).why, SAMPLE_FAULT);
}

static void tool_limits_only_calls_of_tools(void **state)
{
    static const char rule[] = "allow call https://h.test/mcp tool search,get_*";
    static const char denial[] = "allow h.test\ndeny call https://h.test/mcp tool send";

    (void)state;
    EXPECT(rule, OK, "POST /mcp mcp", "POST /mcp?s=1 mcp search", "POST /mcp mcp get_", "GET /mcp",
           "DELETE /mcp");
    EXPECT(rule, NO_RULE, "POST /mcp mcp send", "POST /mcp mcp Search", "POST /mcp mcp search2",
           "PUT /mcp mcp", "GET /mcp mcp", "DELETE /mcp mcp", "GET /mcp upgrade",
           "POST /mcp/x mcp");
    EXPECT(rule, MALFORMED, "POST /mcp bad");
    EXPECT(denial, DENIED, "POST /mcp mcp send", "PUT /MCP/ mcp SEND");
    EXPECT("allow h.test\ndeny call https://h.test/a tool a\ndeny call https://h.test/b", DENIED,
           "GET /x elsewhere");
    EXPECT(denial, MALFORMED, "POST /mcp bad", "GET /mcp bad", "GET /mcp upgrade");
    EXPECT(denial, OK, "POST /mcp mcp search", "POST /mcp mcp", "GET /mcp", "DELETE /mcp");
}

static void tools_are_hidden_where_one_is_refused(void **state)
{
    static const struct {
        const char *rules, *ceiling;
        bool hides;
    } cases[] = {
        {"allow call https://h.test/mcp", "allow *", false},
        {"allow call https://h.test/mcp tool *", "allow *", false},
        {"allow call https://h.test/mcp tool a*", "allow *", true},
        {"allow call https://h.test/mcp tool a\nallow read https://h.test", "allow *", true},
        {"allow call https://h.test/mcp tool a\nask *", "allow *", false},
        {"allow call https://h.test/mcp\nask call https://h.test/mcp tool a", "allow *", false},
        {"allow h.test\ndeny call https://h.test/mcp tool a", "allow *", true},
        {"allow h.test\ndeny call https://h.test/other tool a", "allow *", false},
        {"allow h.test", "allow call https://h.test/mcp tool a", true},
        {"allow h.test", "allow *\nask call https://h.test/mcp tool a", true},
    };

    (void)state;
    for (size_t i = 0; i < 2 * ARRAY_SIZE(cases); i++) {
        AUTO_POLICY policy = policy_from_text_under(cases[i / 2].rules, cases[i / 2].ceiling);
        CLEANUP(sample_clear) struct sample sample = {0};

        sample_parse(&sample, i % 2 ? "GET /mcp" : "POST /mcp mcp");

        const struct request_decision got = sample_decide(policy, &sample);

        if (!got.decision.allowed || got.hides_tools != cases[i / 2].hides)
            fail_msg("%s, under\n%s", cases[i / 2].rules, cases[i / 2].ceiling);
    }
}

static void a_body_is_held_only_for_a_verdict_or_a_refusal(void **state)
{
    static const struct {
        const char *rules, *request;
        enum body_format format;
        const char *verb;
    } cases[] = {
        {"allow h.test", PUSH " x", BODY_FORMATS, "push"},
        {"allow read https://h.test", "GET /a" FETCH_REFS, BODY_FORMATS, "fetch"},
        {"allow read https://h.test", "POST /a bad", BODY_FORMATS, "none"},
        {"allow read https://h.test", PUSH " x", BODY_GIT_PUSH, "push"},
        {"allow read https://h.test", BATCH "download", BODY_LFS_BATCH, "fetch"},
        {"deny https://h.test/**", "GET /a" PUSH_REFS, BODY_GIT_PUSH, "push"},
        {"allow POST https://h.test\nallow query https://h.test/q", "POST /q bad", BODY_FORMATS,
         "none"},
        {"allow query https://h.test/q", "POST /q query", BODY_GRAPHQL, "query"},
        {"allow query https://h.test/q", "POST /q mutation", BODY_GRAPHQL, "none"},
        {"deny call https://h.test/mcp", "POST /mcp mcp a", BODY_MCP, "call"},
        {"allow h.test\nallow push https://h.test branch a upload 1K", PUSH " b", BODY_GIT_PUSH,
         "push"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(decide(cases[i].rules, cases[i].request, false).needs,
                         cases[i].format == BODY_FORMATS ? 0 : BODY_BIT(cases[i].format));
        assert_string_equal(decide(cases[i].rules, cases[i].request, true).verb ?: "none",
                            cases[i].verb);
    }
}

static void a_cap_catches_whatever_might_be_its_verb(void **state)
{
    static const char rules[] = "allow h.test\nallow push https://h.test/a/app branch a upload 1K";
    static const char *const capped[] = {PUSH " b a", PUSH " A", BATCH "upload", BATCH "bad",
                                         "POST /a/APP/git-receive-pack bad"};

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(capped); i++)
        assert_int_equal(decide(rules, capped[i], true).caps[0].limit, 1024);
    assert_int_equal(decide(rules, PUSH " b", true).caps[0].meter, 0);
    assert_int_equal(decide(rules, BATCH "download", true).caps[0].meter, 0);
}

static void ask_stands_between_deny_and_allow(void **state)
{
    static const char rules[] =
        "allow h.test\nask write https://h.test/a/**\ndeny PUT https://h.test/a/b";
    AUTO_POLICY alone = policy_from_text("ask POST https://h.test/a upload 1K");

    (void)state;
    EXPECT(rules, ASKED, "POST /a", "PUT /x/../A/c", "GET /a override", "POST /b elsewhere");
    EXPECT(rules, ASKED, PUSH " x");
    EXPECT(rules, OK, "GET /a", "POST /b", "POST /a approved", "POST /a/git-upload-pack fetch");
    EXPECT(rules, DENIED, "PUT /a/b", "PUT /a/b approved");
    EXPECT_UNDER(alone, ASKED, "POST /a");
    EXPECT_UNDER(alone, NO_RULE, "POST /b approved", "GET /a approved");
    EXPECT("ask POST https://h.test/a", NO_RULE, "POST /a elsewhere approved");
    assert_int_equal(
        decide("ask POST https://h.test/a upload 1K", "POST /a approved", true).caps[0].limit,
        1024);
    assert_true(policy_decide_lookup(alone, "h.test").allowed);
    assert_true(
        policy_decide(alone, &(struct policy_target){.name = "h.test"}, IPPROTO_TCP, 443).allowed);
    assert_true(policy_relay_needs(alone).decrypts);
}

static void one_push_or_call_is_one_question(void **state)
{
    static const char branch[] = "ask push https://h.test/a/app branch main";
    static const char both[] =
        "ask push https://h.test/a/app branch main\nallow push https://h.test branch a";

    (void)state;
    EXPECT("ask push https://h.test", OK, "GET /a" PUSH_REFS, PUSH,
           "POST /a/info/lfs/locks/verify bad");
    EXPECT("ask push https://h.test", ASKED, PUSH " x", BATCH "upload",
           "POST /a/git-receive-pack bad", "PUT /a/info/lfs/objects/0a bad");
    EXPECT(branch, ASKED, PUSH " main", BATCH "upload", "PUT /a/app/info/lfs/objects/0a bad");
    EXPECT(branch, NO_RULE, PUSH " a", PUSH " main a approved");
    EXPECT(both, OK, PUSH " a", BATCH "upload", PUSH " a main approved");
    EXPECT(both, ASKED, PUSH " a main", PUSH " a options");
    EXPECT(both, MALFORMED, "POST /a/app/git-receive-pack bad approved");
    EXPECT("ask call https://h.test/mcp tool *", OK, "POST /mcp mcp", "GET /mcp");
    EXPECT("ask call https://h.test/mcp tool *", ASKED, "POST /mcp mcp a");
    EXPECT("ask call https://h.test/mcp", ASKED, "POST /mcp mcp", "GET /mcp");
}

static void a_bare_ask_takes_what_no_rule_covers(void **state)
{
    static const char rules[] = "ask *\nallow GET https://h.test/a?b exact\ndeny https://h.test/c\n"
                                "allow GET http://h.test:81/a exact";
    AUTO_POLICY policy = policy_from_text(rules);
    const struct policy_request other_port = {{.name = "h.test"}, "GET", "/b", .port = 81};

    (void)state;
    EXPECT(rules, OK, "GET /a?b", "GET /a?c approved");
    EXPECT(rules, ASKED, "GET /a?c", "POST /a?b", "GET /a");
    EXPECT(rules, DENIED, "GET /c approved");
    assert_int_equal(policy_decide_request(policy, &other_port).decision.reason, ASKED);
}

static void no_approval_passes_a_ceiling(void **state)
{
    AUTO_POLICY policy = policy_from_text_under(
        "ask write https://h.test",
        "allow push https://h.test branch a\nallow POST https://h.test/x\nask POST https://h.test/y");

    (void)state;
    EXPECT_UNDER(policy, ASKED, PUSH " a", "POST /x");
    EXPECT_UNDER(policy, OK, PUSH " a approved");
    EXPECT_UNDER(policy, NO_RULE, PUSH " a b", PUSH " a b approved", "POST /y approved", "POST /z");
}

static void a_hint_is_the_narrowest_rule_and_works_as_a_grant(void **state)
{
    static const char asks[] = "allow h.test\nask write https://h.test";
    static const struct {
        const char *rules, *request, *hint;
    } cases[] = {
        {"", "GET /a/app.git" FETCH_REFS, "fetch https://h.test/a/app"},
        {"", "POST /git-upload-pack fetch", "fetch https://h.test/"},
        {"", BATCH "download", "fetch https://h.test/a/app"},
        {"", PUSH " b a,$(x)*", "push https://h.test/a/app branch b,a%2C%24%28x%29%2A"},
        {"allow push https://h.test branch a", PUSH " a b", "push https://h.test/a/app branch b"},
        {"", PUSH " a :b", "push https://h.test/a/app"},
        {"", PUSH " a options", "push https://h.test/a/app"},
        {"allow call https://h.test/mcp tool a", "POST /mcp mcp b",
         "call https://h.test/mcp tool b"},
        {"allow query https://h.test/q", "POST /q mutation", "POST https://h.test/q"},
        {asks, "PUT /a?b", "PUT https://h.test/a"},
        {asks, PUSH " main", "push https://h.test/a/app branch main"},
        {"ask query https://h.test/q", "POST /q query", "query https://h.test/q"},
        {"ask call https://h.test/mcp tool *", "POST /mcp mcp b", "call https://h.test/mcp tool b"},
        {"ask *\nallow https://h.test/a exact", "GET /b?c", "GET https://h.test/b"},
        {"ask PUT https://h.test upload 1K zone z", "PUT /a",
         "PUT https://h.test/a upload 1K zone z"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_POLICY policy = policy_from_text(cases[i].rules);
        AUTO_POLICY granted = NULL;
        AUTO_POLICY ended = NULL;
        CLEANUP(sample_clear) struct sample sample = {0};

        sample_parse(&sample, cases[i].request);
        sample_decide(policy, &sample);

        CLEANUP(hint_clear) struct hint hint = hint_for_request(policy, &sample.request, 0);

        assert_string_equal(hint.suggestion ?: "none", cases[i].hint);
        policy_with_grants(policy, &(struct policy_grant){hint.suggestion, FOREVER}, 1, &granted,
                           &(struct error){0});
        policy_with_grants(policy, &(struct policy_grant){hint.suggestion, 1}, 1, &ended,
                           &(struct error){0});
        EXPECT_UNDER(granted, OK, cases[i].request);
        assert_false(sample_decide(ended, &sample).decision.allowed);
    }
}

static void a_change_widens_if_more_gets_out_unasked(void **state)
{
    static const struct {
        const char *before, *after;
        bool widens;
    } cases[] = {
        {"allow push https://h.test/a branch a/*", "allow push https://h.test/a branch a/b*",
         false},
        {"allow push https://h.test/a branch a/*", "allow push https://h.test/a branch a/*,b",
         true},
        {"allow push https://h.test/a branch *", "allow push https://h.test/a", true},
        {"allow read https://h.test", "allow fetch https://h.test/a", false},
        {"allow GET https://h.test", "allow fetch https://h.test/a", true},
        {"allow POST https://h.test/q", "allow query https://h.test/q", false},
        {"deny call https://h.test/m tool a", "deny call https://h.test/m tool a,b", false},
        {"deny call https://h.test/m tool a,b", "deny call https://h.test/m tool a", true},
        {"allow h.test\nask write https://h.test", "allow h.test", true},
        {"allow h.test\nask PUT https://h.test/a", "allow h.test\nask write https://h.test", false},
        {"allow h.test\nask PUT https://h.test/a", "allow h.test\ndeny PUT https://h.test/a",
         false},
        {"allow read https://h.test", "allow read https://h.test\nask write https://h.test", false},
        {"", "ask write https://*.test", true},
        {"allow read https://h.test", "allow read https://h.test\nask call https://h.test/m tool a",
         true},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_POLICY before = policy_from_text(cases[i].before);
        AUTO_POLICY after = policy_from_text(cases[i].after);

        if (policy_allows_more(before, after) != cases[i].widens)
            fail_msg("from\n%s\nto\n%s", cases[i].before, cases[i].after);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fetch_admits_a_clone_and_no_more),
        cmocka_unit_test(read_admits_no_post_that_a_server_could_route_elsewhere),
        cmocka_unit_test(write_is_whatever_read_is_not),
        cmocka_unit_test(branch_admits_only_its_branches),
        cmocka_unit_test(many_refs_pass_unless_the_path_is_hostile_too),
        cmocka_unit_test(a_denial_catches_whatever_might_be_its_verb),
        cmocka_unit_test(query_admits_a_post_of_queries),
        cmocka_unit_test(tool_limits_only_calls_of_tools),
        cmocka_unit_test(tools_are_hidden_where_one_is_refused),
        cmocka_unit_test(a_body_is_held_only_for_a_verdict_or_a_refusal),
        cmocka_unit_test(a_cap_catches_whatever_might_be_its_verb),
        cmocka_unit_test(ask_stands_between_deny_and_allow),
        cmocka_unit_test(one_push_or_call_is_one_question),
        cmocka_unit_test(a_bare_ask_takes_what_no_rule_covers),
        cmocka_unit_test(no_approval_passes_a_ceiling),
        cmocka_unit_test(a_hint_is_the_narrowest_rule_and_works_as_a_grant),
        cmocka_unit_test(a_change_widens_if_more_gets_out_unasked),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
