/* Request rules against a matcher that tries each rule in turn, on the paths of model servers. */
#include <fnmatch.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ctype.h>

#include "policy/grant.h"
#include "policy/request.h"
#include "policy/widening.h"
#include "policy_text.h"
#include "random_policy.h"

#define SEEDS 600
#define REQUESTS 60
#define MAX_RULES 12
#define TEXT_SIZE 256

#define AUTO_POLICY CLEANUP(policy_freep) struct policy *

struct model_rule {
    bool denies;
    const char *verbs, *name;
    uint16_t port;
    char path[TEXT_SIZE]; /* empty in a plain rule */
};

struct model {
    struct model_rule rules[MAX_RULES];
    size_t count;
};

static void append(char *text, const char *more)
{
    snprintf(strchr(text, '\0'), TEXT_SIZE - strlen(text), "%s", more);
}

static void random_path(struct random *random, const char *const *segments, size_t choices,
                        char *path)
{
    for (size_t count = 1 + random_below(random, 4); count--;) {
        append(path, "/");
        append(path, segments[random_below(random, choices)]);
    }
}

static struct model_rule random_model_rule(struct random *random)
{
    static const char *const segments[] = {"a",  "b",  "ab", "A",  "*",
                                           "**", "**", "a*", "*b", "*a*b"};
    static const char *const verbs[] = {"", "", "read", "write", "GET", "POST,PUT"};
    static const char *const names[] = {"h.test", "h.test", "*.test", "h*.test", "i.test"};
    struct model_rule rule = {random_below(random, 4) == 0, RANDOM_PICK(random, verbs),
                              RANDOM_PICK(random, names), random_below(random, 8) ? 443 : 8443, ""};

    if (random_below(random, 12))
        random_path(random, segments, ARRAY_SIZE(segments), rule.path);
    return rule;
}

static struct model random_model(struct random *random)
{
    struct model model = {.count = 1 + random_below(random, MAX_RULES)};

    for (size_t i = 0; i < model.count; i++)
        model.rules[i] = random_model_rule(random);
    return model;
}

static char *text_of(const struct model *model)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    for (const struct model_rule *rule = model->rules; rule < model->rules + model->count; rule++) {
        fputs(rule->denies ? "deny" : "allow", out);
        if (*rule->path)
            fprintf(out, " %s https://%s:%u%s\n", rule->verbs, rule->name, rule->port, rule->path);
        else
            fprintf(out, " %s:%u\n", rule->name, rule->port);
    }
    return text_stream_close(&stream);
}

static struct policy *load(const struct model *model)
{
    AUTO_FREE char *text = text_of(model);

    return policy_from_text(text);
}

static bool path_fits(const char *pattern, const char *path, int flags)
{
    if (!*pattern)
        return !*path;

    const char *pattern_rest = strchrnul(pattern + 1, '/');
    const char *rest = *path ? strchrnul(path + 1, '/') : NULL;

    if (strncmp(pattern, "/**", 3) == 0)
        return path_fits(pattern_rest, path, flags) || (rest && path_fits(pattern, rest, flags));
    if (!rest)
        return false;

    AUTO_FREE char *glob = strndup(pattern, (size_t)(pattern_rest - pattern));
    AUTO_FREE char *segment = strndup(path, (size_t)(rest - path));

    return fnmatch(glob, segment, flags) == 0 && path_fits(pattern_rest, rest, flags);
}

static bool verbs_fit(const struct model_rule *rule, const char *method)
{
    const bool reads = strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;

    return !*rule->verbs || strstr(rule->verbs, method) ||
           strcmp(rule->verbs, reads ? "read" : "write") == 0 ||
           (rule->denies && reads && strcmp(rule->verbs, "GET") == 0);
}

static bool model_allows(const struct model *model, const struct policy_request *request,
                         const char *path)
{
    bool allowed = false;

    for (const struct model_rule *rule = model->rules; rule < model->rules + model->count; rule++) {
        if (fnmatch(rule->name, request->target.name, 0) != 0 || rule->port != request->port ||
            (*rule->path && (!verbs_fit(rule, request->method) ||
                             !path_fits(rule->path, path, rule->denies ? FNM_CASEFOLD : 0))))
            continue;
        if (rule->denies)
            return false;
        allowed = true;
    }
    return allowed;
}

static struct policy_request random_request(struct random *random, bool is_odd, char *path)
{
    static const char *const segments[] = {
        "a",   "b",     "ab",     "A",    "aab",    "c", /* the ordinary ones */
        "a",   "b",     "..",     ".",    "",       "%2e%2e", "%252e.", "..;x",
        "a;b", "a%2fb", "..%2fa", "a\\b", "..%5cb", "%61",    "a%00b",  "a%252fb",
    };
    static const char *const methods[] = {"GET", "HEAD", "POST", "DELETE"};

    *path = '\0';
    random_path(random, segments, is_odd ? ARRAY_SIZE(segments) : 6, path);
    return (struct policy_request){
        .target.name = random_below(random, 4) ? "h.test" : "long.test",
        .port = random_below(random, 8) ? 443 : 8443,
        .is_tls = true,
        .method = RANDOM_PICK(random, methods),
        .path = path,
    };
}

static bool allows(const struct policy *policy, const struct policy_request *request)
{
    return policy_decide_request(policy, request).decision.allowed;
}

static void fail_on(const struct model *model, const struct policy_request *request,
                    const char *what)
{
    AUTO_FREE char *text = text_of(model);

    fail_msg("%s https://%s:%u%s: %s, under\n%s", request->method, request->target.name,
             request->port, request->path, what, text);
}

static void an_ordinary_path_is_judged_as_each_rule_says(void **state)
{
    size_t passed = 0;

    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct random random = {seed};
        const struct model own = random_model(&random), ceiling = random_model(&random);
        AUTO_FREE char *own_text = text_of(&own);
        AUTO_FREE char *ceiling_text = text_of(&ceiling);
        AUTO_POLICY alone = load(&own);
        AUTO_POLICY under = policy_from_text_under(own_text, ceiling_text);
        char path[TEXT_SIZE];

        for (size_t i = 0; i < REQUESTS; i++) {
            const struct policy_request request = random_request(&random, false, path);
            const bool expected = model_allows(&own, &request, path);

            if (allows(alone, &request) != expected)
                fail_on(&own, &request, expected ? "refused" : "allowed");
            if (allows(under, &request) != (expected && model_allows(&ceiling, &request, path)))
                fail_on(&ceiling, &request, "wrong with this ceiling");
            if (expected &&
                !(policy_decide_lookup(alone, request.target.name).allowed &&
                  policy_decide(alone, &request.target, IPPROTO_TCP, request.port).allowed))
                fail_on(&own, &request, "it could not connect");
            passed += expected;
        }
    }
    assert_true(passed > SEEDS * REQUESTS / 10);
}

static void server_decode(char *path)
{
    char *out = path;

    for (; *path; path++) {
        *out++ = *path;
        if (*path == '%' && isxdigit((uint8_t)path[1]) && isxdigit((uint8_t)path[2])) {
            out[-1] = (char)strtol((char[]){path[1], path[2], '\0'}, NULL, 16);
            path += 2;
        }
    }
    *out = '\0';
}

/* One server in a chain, with a random choice of habits. */
static void serve(struct random *random, char *path)
{
    const uint32_t habits = random_below(random, 32);
    char result[TEXT_SIZE] = "";

    if (habits & 1)
        server_decode(path);
    for (char *rest = path + 1, *segment; (segment = strsep(&rest, habits & 2 ? "/\\" : "/"));) {
        if (habits & 4)
            *strchrnul(segment, ';') = '\0';

        const bool is_up = habits & 8 && strcmp(segment, "..") == 0;

        if (is_up && *result)
            *strrchr(result, '/') = '\0';
        if (is_up || (habits & 8 && strcmp(segment, ".") == 0) || (habits & 16 && !*segment)) {
            append(result, rest ? "" : "/");
            continue;
        }
        append(result, "/");
        append(result, segment);
    }
    snprintf(path, TEXT_SIZE, "%s", result);
}

static void no_server_reads_an_allowed_path_as_a_refused_one(void **state)
{
    size_t changed = 0;

    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct random random = {seed};
        const struct model model = random_model(&random);
        AUTO_POLICY policy = load(&model);
        char path[TEXT_SIZE], served[TEXT_SIZE];

        for (size_t i = 0; i < REQUESTS; i++) {
            const struct policy_request request = random_request(&random, true, path);

            for (size_t chain = allows(policy, &request) ? 12 : 0; chain--;) {
                memcpy(served, path, sizeof(served));
                serve(&random, served);
                serve(&random, served);
                server_decode(served);
                if (!model_allows(&model, &request, served))
                    fail_on(&model, &request, served);
                changed += strcmp(served, path) != 0;
            }
        }
    }
    assert_true(changed > SEEDS * REQUESTS / 10);
}

static void following_a_hint_gets_through(void **state)
{
    size_t hints = 0;

    (void)state;
    for (uint64_t seed = 0; seed < SEEDS / 4; seed++) {
        struct random random = {seed};
        const struct model model = random_model(&random);
        AUTO_POLICY policy = load(&model);
        char path[TEXT_SIZE];

        for (size_t i = 0; i < REQUESTS; i++) {
            const struct policy_request request = random_request(&random, i % 2, path);
            CLEANUP(hint_clear) struct hint hint = hint_for_request(policy, &request, 0);
            AUTO_POLICY granted = NULL;

            if (!hint.suggestion)
                continue;
            assert_int_equal(policy_with_grants(policy,
                                                &(struct policy_grant){hint.suggestion, FOREVER}, 1,
                                                &granted, &(struct error){0}),
                             0);
            if (allows(policy, &request) || !allows(granted, &request))
                fail_on(&model, &request, hint.suggestion);
            hints++;
        }
    }
    assert_true(hints > SEEDS);
}

static void a_change_that_does_not_widen_lets_nothing_new_through(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS * 4; seed++) {
        struct random random = {seed};
        const struct model old = random_model(&random);
        struct model changed = old;
        char path[TEXT_SIZE];

        changed.rules[0] = random_model_rule(&random);

        AUTO_POLICY before = load(&old);
        AUTO_POLICY after = load(&changed);

        for (size_t i = policy_allows_more(before, after) ? 0 : REQUESTS; i--;) {
            const struct policy_request request = random_request(&random, i % 2, path);

            if (allows(after, &request) && !allows(before, &request))
                fail_on(&changed, &request, "its first rule widens it");
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_ordinary_path_is_judged_as_each_rule_says),
        cmocka_unit_test(no_server_reads_an_allowed_path_as_a_refused_one),
        cmocka_unit_test(following_a_hint_gets_through),
        cmocka_unit_test(a_change_that_does_not_widen_lets_nothing_new_through),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
