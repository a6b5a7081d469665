/* What the verb `query` makes of a request, and the strict JSON beneath it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "json_bodies.h"

/* "query", "other", or the fault. */
static const char *verdict_of(const struct body *body)
{
    struct request_content content = {0};

    if (graphql_reader.read(body, &content) == BODY_READ)
        return content.is_query ? "query" : "other";
    assert_false(content.is_query);
    return content.fault;
}

/* `expected` is the verdict, or a part of the fault. */
static void check_body(struct body body, const char *expected)
{
    const char *verdict = verdict_of(&body);
    const bool is_read = strcmp(expected, "query") == 0 || strcmp(expected, "other") == 0;

    if (is_read ? strcmp(verdict, expected) != 0 : !strstr(verdict, expected))
        fail_msg("%.*s: %s, not %s", (int)MIN(body.size, 200), body.data, verdict, expected);
}

static void check_with(struct head head, const char *json, const char *expected)
{
    check_body(post_of(&head, json, strlen(json)), expected);
}

static void check(const char *json, const char *expected)
{
    check_with(HEAD(JSON_TYPE), json, expected);
}

static void check_document(const char *document, const char *expected)
{
    AUTO_JSON json_t *request = json_pack("{s:s}", "query", document);
    AUTO_FREE char *json = json_dumps(request, 0);

    check(json, expected);
}

#define CHECK_DOCUMENTS(expected, ...)                                                             \
    for (const char *const *each = (const char *const[]){__VA_ARGS__, NULL}; *each; each++)        \
    check_document(*each, expected)

/* The five parts in turn, with the second and the fourth `count` times. */
static char *nest(const char *const parts[5], size_t count)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    for (size_t part = 0; part < 5; part++)
        for (size_t i = 0; i < (part % 2 ? count : 1); i++)
            fputs(parts[part], out);
    return text_stream_close(&stream);
}

static void test_queries(void **state)
{
    (void)state;
    CHECK_DOCUMENTS(
        "query", "{a}", "query{a}", ",,query\tQ,{a,b},", "query mutation { mutation }",
        "query Q($a: [In!]! = [{b: {c: -1.5e+3}}] @d(e: {f: 0})) @g(h: {i: $a}) @j { k }",
        "query A { ...F ... on T { a } } fragment F on T @a(b: {}) { b } query B { c }",
        "fragment mutation($a: Int) on subscription { a }", "# mutation {\n{a}#}",
        "# mutation\r\n{a}", "{a(b: \"} mutation { \\\" \\u00e9 \\u{1F600} é #\")}",
        "{a(b: \"\"\"\n} mutation {\n\"\"\", c: \"\", d: \"\"\"\"\"\")}",
        "\"mutation\" query { a } \"\"\"b\"\"\" fragment F on T { a }");
}

static void test_other_operations(void **state)
{
    (void)state;
    CHECK_DOCUMENTS("other", "mutation{a}", "subscription S { a }", "query A {a} mutation B {b}",
                    "mutation B {b} {a}", "{a},mutation{b}", "#\nmutation{a}", "{a}#\rmutation{b}",
                    "\ufeffmutation{a}", "{a(b: \"#\")} mutation {c}",
                    "{a(b: \"\\\\\")} mutation {c(d: \"\")}", "\"query\" mutation {a}",
                    "{a(b: \"\"\"\\\"\"\" \"\"\")} mutation {c}",
                    "query($a: T = {b: 1}) {c} mutation($a: T = {b: 1}) {c}");
}

static void test_malformed_documents(void **state)
{
    (void)state;
    CHECK_DOCUMENTS("not a valid list", "", " # a", "{", "{a}}", "{a(b: [1)]}", "query",
                    "query Q R {a}", "query mutation M {a}", "query @ {a}", "Mutation {a}",
                    "type T {a: Int}", "extend schema {query: M}", "fragment F {a}", "\"d\" {a}",
                    "{a(b: \"c)}", "{a(b: \"\n\")}", "{a(b: \"\\x\")}", "{a(b: \"\\u12\")}",
                    "{a(b: \"\\u{}\")}", "{a(b: \"\"\"\\\"\"\")}", "{a(b: 'c')}", "{a /* } */}",
                    "{a(b: `c`)}", "{a(b: 01)}", "{a(b: 1c)}", "{a(b: 1.)}", "{a(b: -)}", "{..a}",
                    "{é}", "{a}\u2028", "{a}\u00a0");
    CHECK_DOCUMENTS("control character", "{a} #\vb", "{a}\f", "{a(b: \"\x1b\")}");
    check("{\"query\": \"{a} #\\u0000\"}", "control character");
    check("{\"query\": \"{a} #\\ud800\"}", "lone surrogate");
}

/* Each is a query by the specification, with a place for a word that some server might run. */
static void test_disputed_text_may_hold_no_mutation(void **state)
{
    static const char *const around[][2] = {
        {"{a} #\u2028", "{b}"},
        {"{a #ééééééééééééééé}", "{b\nc}"},
        {"{a #\rb(c: \"\"\"\n} ", " {d} #\"\"\")}"},
        {"{a #\"\nb(c: \"", "\")}"},
        {"\ufeff{a} #", ""},
        {"{a(b: \"\\\\\", c: \") } ", " {d} #\")}"},
        {"{a(b: \"\u2029) } ", " {d} #\")}"},
        {"{a(b: [\"\"\"c\"]) } ", " {d} #\"\"\"])}"},
        {"{a(b: \"\"\"\\\"\"\") } ", " {d} #\"\"\")}"},
        {"{a(b: [\"\"\"c\"\"\"\"]) } ", " {d} #\"])}"},
    };
    static const char *const words[][2] = {
        {"harmless", "query"}, {"mutation", "servers differ"}, {"subscription", "servers differ"}};

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(around); i++) {
        for (size_t j = 0; j < ARRAY_SIZE(words); j++) {
            AUTO_FREE char *text = xasprintf("%s%s%s", around[i][0], words[j][0], around[i][1]);

            check_document(text, words[j][1]);
        }
    }
}

static void test_members(void **state)
{
    (void)state;
    check("{\"query\":\"{a}\",\"variables\":null,\"operationName\":null}", "query");
    check(" {\"\\u0071uery\":\"\\u006dutation{a}\"}\r\n", "other");
    check("{\"query\":\"mutation{a}\",\"query\":\"{a}\"}", "repeats");
    check("{\"query\":\"{a}\",\"\\u0071uery\":\"mutation{a}\"}", "repeats");
    check("{\"query\":\"{a}\",\"Query\":\"mutation{a}\"}", "member other than");
    check("{\"query\":\"{a}\",\"query\\u0000\":\"mutation{a}\"}", "member other than");
    check("{\"query\":\"{a}\",\"variableſ\":{}}", "member other than");
    check("{\"query\":\"{a}\",\"extensions\":{}}", "member other than");
    check("{\"query\":\"{a}\",\"documentId\":\"1\"}", "member other than");
    check("{\"query\":[\"{a}\"]}", "no document");
    check("{}", "no document");
    check("[{\"query\":\"{a}\"}]", "batch");
    check("{\"query\":\"{a}\"}{\"query\":\"mutation{a}\"}", "goes on");
    check("\ufeff{\"query\":\"{a}\"}", "byte order mark");
    check("{\"query\":\"{a} #\xc0\x8a\"}", "not UTF-8");
    check("", "not valid JSON");

    const struct head head = HEAD(JSON_TYPE);

    check_body(post_of(&head, "{\"query\":\"{a}\"}", sizeof("{\"query\":\"{a}\"}")), "NUL");
}

static void check_variable(const char *value, const char *expected)
{
    AUTO_FREE char *json = xasprintf("{\"variables\":{\"a\":%s},\"query\":\"{a}\"}", value);

    check(json, expected);
}

static void test_variables_hold_any_valid_json(void **state)
{
    static const char *const valid[] = {"9223372036854775808",
                                        "-123456789012345678901234567890",
                                        "1e999",
                                        "-1.5E+99999",
                                        "\"\\u0000\"",
                                        "\"\\ud83d\"",
                                        "\"\\ude00\\ud83d\\ud83d\\ude00\"",
                                        "{\"\\u0000\":1}",
                                        "\"\\\\ud83d\\\\\"",
                                        "[true,false,null]"};
    static const char *const invalid[] = {"0123456789012345678901234567890",
                                          "1e",
                                          "1e999.5",
                                          "NaN",
                                          "\"\\ud83\"",
                                          "\"\\",
                                          "'b'",
                                          "1/**/",
                                          "[1,]",
                                          "\"\n\"",
                                          "\"\\ud83d\\\""};

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(valid); i++)
        check_variable(valid[i], "query");
    for (size_t i = 0; i < ARRAY_SIZE(invalid); i++)
        check_variable(invalid[i], "not valid JSON");
}

static void test_size_and_depth(void **state)
{
    AUTO_FREE char *document = nest((const char *[]){"", "{a", "", "}", ""}, 300000);
    AUTO_FREE char *deep = nest((const char *[]){"", "[", "", "]", ""}, 100000);
    AUTO_FREE char *many = nest((const char *[]){"[", "0,", "0", "", "]"}, 240000);
    AUTO_FREE char *too_many = nest((const char *[]){"[", "{},", "0", "", "]"}, 130000);
    AUTO_FREE char *commas = nest((const char *[]){"\"", ",", "", "", "\""}, 300000);

    (void)state;
    check_document(document, "query");
    check_variable(deep, "too deeply");
    check_variable(many, "query");
    check_variable(too_many, "over 250,000");
    check_variable(commas, "query");
}

static void test_head(void **state)
{
    static const char plain[] = "{\"query\":\"{a}\"}", form[] = "application/x-www-form-urlencoded",
                      two_faced[] = "{\"query\":\"{a} #&query=mutation{b}&\"}";
    const struct head head = HEAD(JSON_TYPE);
    struct body body = post_of(&head, plain, strlen(plain));

    (void)state;
    check_with(HEAD("content-type", "Application/JSON ; charset=\"UTF-8\""), plain, "query");
    check_with(HEAD("content-type", "application/json;charset=utf-7"), plain, "Content-Type");
    check_with(HEAD("content-type", "application/json;charset=utf-8;charset=utf-16"), plain,
               "Content-Type");
    check_with(HEAD("content-type", "application/graphql"), plain, "Content-Type");
    check_with(HEAD(JSON_TYPE, "content-type", form), plain, "Content-Type");
    check_with(HEAD("content-type", form), plain, "query");
    check_with(HEAD("accept", "*/*"), plain, "query");
    check_with(head, two_faced, "query");
    check_with(HEAD("content-type", form), two_faced, "Content-Type");
    check_with(HEAD("accept", "*/*"), two_faced, "Content-Type");
    check_with(HEAD("content-type", form), "{\"query\":\"{a} #;query=b\"}", "Content-Type");
    body.method = "PUT";
    check_body(body, "POST");
}

static void test_refusal(void **state)
{
    const struct head head = HEAD(JSON_TYPE);
    const struct body body = post_of(&head, "[", 1);
    unsigned status = 0;
    AUTO_JSON json_t *reply = refusal_of(&graphql_reader, &body, &status);

    (void)state;
    assert_int_equal(status, 403);
    assert_true(json_has_text(json_array_get(json_object_get(reply, "errors"), 0), "message",
                              "Refused \"it\".\nAsk."));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_queries),
        cmocka_unit_test(test_other_operations),
        cmocka_unit_test(test_malformed_documents),
        cmocka_unit_test(test_disputed_text_may_hold_no_mutation),
        cmocka_unit_test(test_members),
        cmocka_unit_test(test_variables_hold_any_valid_json),
        cmocka_unit_test(test_size_and_depth),
        cmocka_unit_test(test_head),
        cmocka_unit_test(test_refusal),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
