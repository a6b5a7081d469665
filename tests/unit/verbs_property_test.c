/* Random rules with the verbs that look into a body, against a model and against one another. */
#include <fnmatch.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "policy/grant.h"
#include "policy/widening.h"
#include "policy_text.h"
#include "random_policy.h"
#include "verbs_request.h"

#define SEEDS 1500
#define REQUESTS 30
#define MAX_RULES 5

#define AUTO_POLICY CLEANUP(policy_freep) struct policy *

static const char *const actions[] = {"allow", "allow", "allow", "ask", "deny"};
static const char *const lists[] = {"a", "b", "a/*", "*", "a,b", "*b"};
static const char *const names[] = {"a", "b", "a/b", "c"};

static char *random_rule(struct random *random)
{
    static const char *const verbs[] = {"",      "read", "write", "GET",       "POST",
                                        "fetch", "push", "push",  "fetch,push"};
    static const char *const paths[] = {"",    "/r", "/r.git",    "/*", "/r/**",
                                        "/*t", "/s", "/r.git/**", "/R"};
    static const char *const endpoints[] = {"/r", "/s"};
    const char *action = RANDOM_PICK(random, actions), *verb = RANDOM_PICK(random, verbs);
    const char *list = random_below(random, 2) ? RANDOM_PICK(random, lists) : NULL;
    const char *path = RANDOM_PICK(random, paths);

    if (random_below(random, 10) == 0)
        return xstrdup("allow h.test");
    if (random_below(random, 4) == 0) {
        verb = random_below(random, 3) ? "call" : "query";
        path = RANDOM_PICK(random, endpoints);
    }
    if (list && (strstr(verb, "push") || strstr(verb, "call")))
        return xasprintf("%s %s https://h.test%s %s %s", action, verb, path,
                         *verb == 'c' ? "tool" : "branch", list);
    return xasprintf("%s %s https://h.test%s", action, verb, *path ? path : "/**");
}

static char *random_rules(struct random *random)
{
    char *text = xstrdup("");

    for (size_t count = random_below(random, MAX_RULES); count--;) {
        AUTO_FREE char *rule = random_rule(random);

        free(TAKE(text, xasprintf("%s%s\n", text, rule)));
    }
    return text;
}

static char *random_request(struct random *random)
{
    static const char *const places[] = {"/r", "/r", "/r.git", "/s", "/R", "/s/../r"};
    static const char *const oddities[] = {"override", "elsewhere", "options"};
    static const struct {
        const char *method, *rest;
    } kinds[] = {
        {"GET", ""},
        {"DELETE", ""},
        {"POST", " bad"},
        {"POST", " query"},
        {"POST", " mutation"},
        {"POST", " mcp"},
        {"POST", " mcp a"},
        {"POST", " mcp a/b"},
        {"GET", "/info/refs?service=git-upload-pack"},
        {"GET", "/info/refs?service=git-receive-pack"},
        {"GET", "/info/refs"},
        {"POST", "/git-upload-pack fetch"},
        {"POST", "/git-upload-pack bad"},
        {"POST", "/git-receive-pack push"},
        {"POST", "/git-receive-pack push a"},
        {"POST", "/git-receive-pack push b a/b"},
        {"POST", "/git-receive-pack push :a"},
        {"POST", "/git-receive-pack bad"},
        {"PUT", "/git-receive-pack/ push a"},
        {"POST", "/info/lfs/objects/batch download"},
        {"POST", "/info/lfs/objects/batch upload"},
        {"POST", "/info/lfs/objects/batch bad"},
        {"POST", "/info/lfs/locks/verify bad"},
        {"PUT", "/info/lfs/objects/0a bad"},
    };
    const size_t kind = random_below(random, ARRAY_SIZE(kinds));
    const char *place = RANDOM_PICK(random, places);
    const bool is_odd = random_below(random, 10) == 0;

    return xasprintf("%s %s%s%s%s", kinds[kind].method, place, kinds[kind].rest, is_odd ? " " : "",
                     is_odd ? RANDOM_PICK(random, oddities) : "");
}

static enum reason reason_for(const struct policy *policy, const char *text)
{
    CLEANUP(sample_clear) struct sample sample = {0};

    sample_parse(&sample, text);
    return sample_decide(policy, &sample).decision.reason;
}

static bool list_has(const char *list, const char *name)
{
    AUTO_FREE char *copy = xstrdup(list);

    for (char *rest = copy, *pattern; (pattern = strsep(&rest, ","));)
        if (fnmatch(pattern, name, 0) == 0)
            return true;
    return false;
}

/* The lists are those of an allow, an ask and a denial. Returns a place in `outcomes`. */
static size_t model_outcome(const char *const list[3], const char *name)
{
    if (list_has(list[2], name))
        return 3;
    return list_has(list[1], name) ? 1 : list_has(list[0], name) ? 0 : 2;
}

static void a_push_gets_the_verdict_of_its_worst_ref(void **state)
{
    static const enum reason outcomes[] = {REASON_OK, REASON_ASK, REASON_NO_RULE, REASON_DENY_RULE};

    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct random random = {seed};
        const char *const list[] = {RANDOM_PICK(&random, lists), RANDOM_PICK(&random, lists),
                                    RANDOM_PICK(&random, lists)};
        const char *first = RANDOM_PICK(&random, names), *second = RANDOM_PICK(&random, names);
        AUTO_FREE char *rules =
            xasprintf("allow push https://h.test/r branch %s\nask push https://h.test/* branch %s\n"
                      "deny push https://h.test branch %s",
                      list[0], list[1], list[2]);
        AUTO_FREE char *request =
            xasprintf("POST /r.git/git-receive-pack push %s %s", first, second);
        AUTO_POLICY policy = policy_from_text(rules);
        const size_t one = model_outcome(list, first), other = model_outcome(list, second);

        if (reason_for(policy, request) != outcomes[one > other ? one : other])
            fail_msg("%s, under\n%s", request, rules);
    }
}

static void for_random_cases(bool (*holds)(const struct policy *policy, struct sample *sample))
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct random random = {seed};
        AUTO_FREE char *rules = random_rules(&random);
        AUTO_FREE char *ceiling = seed % 3 ? xstrdup("allow *") : random_rules(&random);
        AUTO_POLICY policy = policy_from_text_under(rules, ceiling);

        for (size_t i = 0; i < REQUESTS; i++) {
            AUTO_FREE char *request = random_request(&random);
            CLEANUP(sample_clear) struct sample sample = {0};

            sample_parse(&sample, request);
            if (!holds(policy, &sample))
                fail_msg("%s, with\n%s\nunder\n%s", request, rules, ceiling);
        }
    }
}

static bool is_as_if_read(const struct policy *policy, struct sample *sample)
{
    const enum reason reason = sample_decide(policy, sample).decision.reason;

    sample->request.content = &sample->body;

    const enum reason if_read = policy_decide_request(policy, &sample->request).decision.reason;

    return (reason == REASON_OK) == (if_read == REASON_OK) &&
           (reason == REASON_ASK) == (if_read == REASON_ASK);
}

static void a_body_that_is_not_asked_for_would_change_nothing(void **state)
{
    (void)state;
    for_random_cases(is_as_if_read);
}

static bool approval_ends_only_an_ask(const struct policy *policy, struct sample *sample)
{
    const enum reason before = sample_decide(policy, sample).decision.reason;

    sample->request.is_approved = true;
    return sample_decide(policy, sample).decision.allowed ==
           (before == REASON_OK || before == REASON_ASK);
}

static void an_approval_releases_what_waits_and_no_more(void **state)
{
    (void)state;
    for_random_cases(approval_ends_only_an_ask);
}

static bool hint_works(const struct policy *policy, struct sample *sample)
{
    sample_decide(policy, sample);

    CLEANUP(hint_clear) struct hint hint = hint_for_request(policy, &sample->request, 0);
    AUTO_POLICY granted = NULL;

    return !hint.suggestion ||
           (policy_with_grants(policy, &(struct policy_grant){hint.suggestion, FOREVER}, 1,
                               &granted, &(struct error){0}) == 0 &&
            sample_decide(granted, sample).decision.allowed);
}

static void following_a_hint_gets_through(void **state)
{
    (void)state;
    for_random_cases(hint_works);
}

static void a_change_that_does_not_widen_lets_nothing_new_through(void **state)
{
    size_t kept = 0;

    (void)state;
    for (uint64_t seed = 0; seed < SEEDS * 8; seed++) {
        struct random random = {seed};
        AUTO_FREE char *common = random_rules(&random);
        AUTO_FREE char *old_rule = random_rule(&random);
        AUTO_FREE char *new_rule = random_rule(&random);
        AUTO_FREE char *old = xasprintf("%s%s", common, old_rule);
        AUTO_FREE char *changed = xasprintf("%s%s", common, new_rule);
        AUTO_POLICY before = policy_from_text(old);
        AUTO_POLICY after = policy_from_text(changed);

        for (size_t i = policy_allows_more(before, after) ? 0 : REQUESTS; i--; kept++) {
            AUTO_FREE char *request = random_request(&random);

            if (reason_for(after, request) == REASON_OK && reason_for(before, request) != REASON_OK)
                fail_msg("%s passes once the last rule is '%s', in\n%s", request, new_rule, old);
        }
    }
    assert_true(kept > SEEDS * REQUESTS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_push_gets_the_verdict_of_its_worst_ref),
        cmocka_unit_test(a_body_that_is_not_asked_for_would_change_nothing),
        cmocka_unit_test(an_approval_releases_what_waits_and_no_more),
        cmocka_unit_test(following_a_hint_gets_through),
        cmocka_unit_test(a_change_that_does_not_widen_lets_nothing_new_through),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
