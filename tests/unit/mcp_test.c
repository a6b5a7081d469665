/* What the verb `call` makes of a message, and the filter of tools. In the JSON here, ' is ". */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "json_bodies.h"

#define MESSAGE(members) "{'jsonrpc':'2.0'," members "}"
#define REQUEST(method, params) MESSAGE("'id':7,'method':'" method "','params':{" params "}")
#define CALL(params) REQUEST("tools/call", params)
#define LIST(tools) "{'id':1,'result':{'tools':[" tools "],'nextCursor':'c'}}"
#define EVENTS "text/event-stream"

static char *with_quotes(const char *text)
{
    char *json = xstrdup(text);

    for (char *at = json; (at = strchr(at, '\''));)
        *at = '"';
    return json;
}

/* `expected` is "tool NAME", "no tool", or a part of the fault. */
static void check_at(const char *path, struct head head, const char *text, const char *expected)
{
    AUTO_FREE char *json = with_quotes(text);
    struct body body = post_of(&head, json, strlen(json));
    struct request_content content = {0};

    body.path = path;

    const bool is_read = mcp_reader.read(&body, &content) == BODY_READ;
    AUTO_FREE char *tool = content.tool;
    AUTO_FREE char *verdict = tool ? xasprintf("tool %s", tool) : xstrdup("no tool");

    if (is_read ? strcmp(verdict, expected) != 0 : tool || !strstr(content.fault, expected))
        fail_msg("%s: %s, not %s", json, content.fault ?: verdict, expected);
}

static void check(const char *text, const char *expected)
{
    check_at("/mcp", HEAD(JSON_TYPE), text, expected);
}

static void test_messages(void **state)
{
    (void)state;
    check(REQUEST("initialize", "'capabilities':{}"), "no tool");
    check(REQUEST("tools/list", "'cursor':'c'"), "no tool");
    check(REQUEST("prompts/get", "'name':'é'"), "no tool");
    check(REQUEST("logging/setLevel", ""), "no tool");
    check(MESSAGE("'id':'a','method':'ping'"), "no tool");
    check(MESSAGE("'method':'notifications/roots/list_changed'"), "no tool");
    check(MESSAGE("'id':1,'result':{}"), "no tool");
    check(MESSAGE("'id':null,'error':{'code':1}"), "no tool");

    check("[" CALL("'name':'a'") "]", "batch");
    check("{'id':1,'method':'ping'}", "not a JSON-RPC");
    check(MESSAGE("'id':1"), "not a JSON-RPC");
    check(MESSAGE("'id':1,'method':['tools/call']"), "not a JSON-RPC");
    check(MESSAGE("'id':1,'result':{},'method':'tools/call'"), "not a JSON-RPC");
    check(MESSAGE("'id':1,'result':{},'Method':'tools/call'"), "not a JSON-RPC");
    check(MESSAGE("'method':'ping','METHOD':'tools/call'"), "not a JSON-RPC");
    check(MESSAGE("'method':'tools/call','params':{'name':'a'},'paramſ':{}"), "not a JSON-RPC");
    check(MESSAGE("'method':'tools/call','method':'ping'"), "repeats");
}

static void test_calls(void **state)
{
    (void)state;
    check(CALL("'name':'get a','_meta':{'progressToken':1},'task':{}"), "tool get a");
    check(REQUEST("tools\\/c\\u0061ll", "'n\\u0061me':'\\u0061'"), "tool a");
    check(MESSAGE("'method':'tools/call','params':{'name':'a'}"), "tool a");
    check(CALL("'name':'a','arguments':{'name':'\\u0000\\udc00','Name':99999999999999999999}"),
          "tool a");

    check(CALL("'name':'a','name':'b'"), "repeats");
    check(CALL("'name':'a','NAME':'b'"), "may take for name");
    check(CALL("'name':'a','na_me':'b'"), "may take for name");
    check(CALL("'name\\u0000x':'b','name':'a'"), "may take for name");
    check(CALL("'name':'a','arguments':{},'Arguments':{}"), "may take for name");
    check(CALL("'name':'a','argumentſ':{}"), "may take for name");
    check(CALL("'name':['a']"), "names no tool");
    check(MESSAGE("'method':'tools/call','params':['a']"), "names no tool");
    check(CALL("'name':''"), "printable ASCII");
    check(CALL("'name':'a '"), "printable ASCII");
    check(CALL("'name':'a\\u0000b'"), "printable ASCII");
    check(CALL("'name':'ſend'"), "printable ASCII");
}

static void test_methods_like_a_call(void **state)
{
    static const char *const methods[] = {"Tools/Call",      "tools/call ",  "tools/call\\u0000",
                                          "/tools/call",     "tools.call",   "toolſ/call",
                                          "x/../tools/call", "t%6fols/call", "tools/execute",
                                          "call_tool",       "delete_file",  ""};

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(methods); i++) {
        AUTO_FREE char *text = xasprintf(REQUEST("%s", "'name':'a'"), methods[i]);

        check(text, "not one of MCP's");
    }
}

static void test_head(void **state)
{
    static const char call[] = CALL("'name':'a','uri':'b'"), differs[] = "does not agree";

    (void)state;
    check_at("/", HEAD(JSON_TYPE, "Mcp-Method", "tools/call", "mcp-name", "a"), call, "tool a");
    check_at("/", HEAD(JSON_TYPE, "Mcp-Name", "=?base64?YQ==?="), call, "tool a");
    check_at("/", HEAD(JSON_TYPE, "Mcp-Name", "=?base64?w6k=?="),
             REQUEST("resources/read", "'uri':'é'"), "no tool");
    check_at("/", HEAD(JSON_TYPE, "Mcp-Name", "t"), REQUEST("tasks/get", "'taskId':'t'"),
             "no tool");
    check_at("/", HEAD(JSON_TYPE, "Mcp-Name", "b"), call, differs);
    check_at("/", HEAD(JSON_TYPE, "Mcp_Name", "b"), call, differs);
    check_at("/", HEAD(JSON_TYPE, "Mcp-Name", "a", "Mcp-Name", "a"), call, differs);
    check_at("/", HEAD(JSON_TYPE, "Mcp-Name", "=?base64?Yg==?="), CALL("'name':'=?base64?Yg==?='"),
             differs);
    check_at("/", HEAD(JSON_TYPE, "Mcp-Method", "tools/call"), REQUEST("ping", ""), differs);
    check_at("/", HEAD(JSON_TYPE, "Mcp-Method", "tools/call"), MESSAGE("'result':1"), differs);

    check_at("/", HEAD("Content-Type", "application/json; charset=utf-16"), call, "Content-Type");
    check_at("/mcp?api_key=a%20b&read_only", HEAD(JSON_TYPE), call, "tool a");
    check_at("/mcp?a&method=tools/call", HEAD(JSON_TYPE), call, "URL has");
    check_at("/mcp?params[name]=b", HEAD(JSON_TYPE), call, "URL has");
    check_at("/mcp?%70arams=b", HEAD(JSON_TYPE), call, "URL has");
}

static void check_refusal(const char *text, unsigned expected_status, const char *expected_text)
{
    const struct head head = HEAD(JSON_TYPE, "Accept", "application/json, text/event-stream");
    AUTO_FREE char *json = with_quotes(text), *expected = with_quotes(expected_text);
    const struct body body = post_of(&head, json, strlen(json));
    unsigned status = 0;
    AUTO_JSON json_t *reply = refusal_of(&mcp_reader, &body, &status);
    AUTO_FREE char *actual = json_dumps(reply, JSON_COMPACT);

    assert_int_equal(status, expected_status);
    assert_string_equal(actual, expected);
}

#define TEXT "'Refused \\'it\\'.\\nAsk.'"
#define TOOL_ERROR                                                                                 \
    "'result':{'resultType':'complete','content':[{'type':'text','text':" TEXT "}],'isError':true}"
#define RPC_ERROR "'error':{'code':-31403,'message':" TEXT ",'data':{'reason':'no-rule'}}"

static void test_refusals(void **state)
{
    const struct head head = HEAD(JSON_TYPE);
    const struct body not_from_a_client = post_of(&head, "a", 1);
    unsigned status;

    (void)state;
    check_refusal(CALL("'name':'a'"), 200, MESSAGE("'id':7," TOOL_ERROR));
    check_refusal(CALL("'name':'a','name':'b'"), 200, MESSAGE("'id':7," TOOL_ERROR));
    check_refusal(MESSAGE("'id':9223372036854775807,'method':'tools/call'"), 200,
                  MESSAGE("'id':9223372036854775807," TOOL_ERROR));
    check_refusal(MESSAGE("'id':'😀','method':'ping'"), 200, MESSAGE("'id':'😀'," RPC_ERROR));
    check_refusal(MESSAGE("'method':'notifications/a'"), 400, MESSAGE("'id':null," RPC_ERROR));
    check_refusal(MESSAGE("'id':1,'result':{}"), 400, MESSAGE("'id':null," RPC_ERROR));
    check_refusal("{'method':'tools/c", 400, MESSAGE("'id':null," RPC_ERROR));
    assert_null(refusal_of(&mcp_reader, &not_from_a_client, &status));
}

/* With no `expected_text`, it must not change. */
static void check_filter(const char *type, const char *text, const char *expected_text)
{
    AUTO_FREE char *reply = with_quotes(text), *expected = with_quotes(expected_text ?: text);

    for (size_t most = 1; most <= 2 * strlen(reply); most++) {
        struct buffer out = {0};

        assert_null(filter_reply(type, (struct span){reply, strlen(reply)}, most, &out));
        buffer_append(&out, "", 1);
        assert_string_equal(buffer_data(&out), expected);
        buffer_clear(&out);
    }
}

#define SHOWN                                                                                      \
    "{'s':{'name':'x','n':[1.10, 1e999,12345678901234567890]},'d':'\\'}]\\\\','name':'get'}"
#define HIDDEN "{'s':{'name':'get'},'d':'name','name' : 'put','e':['get']}"

static void test_lists(void **state)
{
    static const char *const examples[][2] = {
        {LIST(HIDDEN "," SHOWN "," HIDDEN "," SHOWN "," HIDDEN), LIST(SHOWN "," SHOWN)},
        {LIST(HIDDEN), LIST("")},
        {LIST("{},'get',[{'name':'get'}],{'name':['get']},{'name':1,'a':'get'}," SHOWN),
         LIST(SHOWN)},
        {"[" LIST(SHOWN "," HIDDEN) "," LIST(HIDDEN "," SHOWN) "]",
         "[" LIST(SHOWN) "," LIST(SHOWN) "]"},
        {"{'\\u0072esult' :\n{'tool\\u0073': [\n {'n\\u0061me':'\\u0067et'} ,\n" HIDDEN "\n]}}",
         "{'\\u0072esult' :\n{'tool\\u0073': [{'n\\u0061me':'\\u0067et'}]}}"},
        {"{'params':{'tools':[" HIDDEN "]}}"},
        {"{'a':{'result':{'tools':[" HIDDEN "]}}}"},
        {"{'result':{'a':{'tools':[" HIDDEN "]},'tools':{'a':[1, 2]},'prompts':[" HIDDEN "]}}"},
        {"<html>]}, not JSON"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(examples); i++)
        check_filter("application/json; charset=utf-8", examples[i][0], examples[i][1]);
}

static void test_event_streams(void **state)
{
    static const char *const ends[] = {"\n", "\r\n", "\r"};

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
#define LINES(first, second, third)                                                                \
    xasprintf("\ufeffdata: {'result':{'tools':[" first "%1$s: ]'%1$sid: 4%1$sdata:" second         \
              "%1$sdata:" third "]}}%1$s%1$s",                                                     \
              ends[i])
        AUTO_FREE char *reply = LINES("{'a':1,", "'name':'get'},{'name':", "'put'}");
        AUTO_FREE char *expected = LINES("", "{'a':1,'name':'get'}", "");

        check_filter(EVENTS, reply, expected);
    }
    check_filter(EVENTS, "data: {'cut\n\nevent: message\ndata:" LIST(HIDDEN "," SHOWN) "\n\n",
                 "data: {'cut\n\nevent: message\ndata:" LIST(SHOWN) "\n\n");
    check_filter(EVENTS, "id: 1\ndata\n\n:" LIST(HIDDEN) "\ndatum:" LIST(HIDDEN) "\n\n", NULL);
}

static void test_nothing_else_waits(void **state)
{
    AUTO_FREE char *event = with_quotes("data: {'result':{'contents':[{'text':'unfinished");
    struct stage *stage = open_filter(EVENTS);

    (void)state;
    for (const char *at = event; *at; at++) {
        struct span byte = {at, 1};

        assert_null(stage->pass(stage, &byte, false));
        assert_ptr_equal(byte.data, at);
        assert_int_equal(byte.size, 1);
    }
    stage->free(stage);
}

static void test_only_the_start_of_a_tool_is_limited(void **state)
{
    AUTO_FREE char *late = xasprintf("{\"result\":{\"tools\":[{\"a\":\"%1100000s\"}]}}", "");
    AUTO_FREE char *early =
        xasprintf("{\"result\":{\"tools\":[{\"name\":\"get\",\"a\":\"%1100000s\"}]}}", "");
    struct buffer out = {0};

    (void)state;
    assert_null(filter_reply("application/json", (struct span){early, strlen(early)}, 9999, &out));
    assert_int_equal(buffer_size(&out), strlen(early));
    assert_non_null(
        filter_reply("application/json", (struct span){late, strlen(late)}, 9999, &out));
    buffer_clear(&out);
}

static bool is_filtered(const char *method, bool calls_tool, struct head head)
{
    struct stage *stage = tool_list_open(method, calls_tool, &head, starts_with_get, NULL);

    if (!stage)
        return false;
    stage->free(stage);
    return true;
}

static void test_which_replies_are_filtered(void **state)
{
    (void)state;
    assert_true(is_filtered("GET", false, HEAD("content-type", EVENTS)));
    assert_true(is_filtered("GET", false, HEAD("server", "untyped")));
    assert_false(is_filtered("POST", true, HEAD(JSON_TYPE)));
    assert_false(is_filtered("POST", false, HEAD("content-type", "text/html")));
    assert_false(is_filtered("DELETE", false, HEAD(JSON_TYPE)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_messages),
        cmocka_unit_test(test_calls),
        cmocka_unit_test(test_methods_like_a_call),
        cmocka_unit_test(test_head),
        cmocka_unit_test(test_refusals),
        cmocka_unit_test(test_lists),
        cmocka_unit_test(test_event_streams),
        cmocka_unit_test(test_nothing_else_waits),
        cmocka_unit_test(test_only_the_start_of_a_tool_is_limited),
        cmocka_unit_test(test_which_replies_are_filtered),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
