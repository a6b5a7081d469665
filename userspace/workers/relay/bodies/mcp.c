/* A client's message in MCP's streamable HTTP transport: a POST of one JSON-RPC object. */
#include <ctype.h>
#include <openssl/evp.h>

#include "base/alloc.h"
#include "base/strings.h"
#include "workers/relay/bodies/body.h"
#include "workers/relay/bodies/json_body.h"

#define TOOLS_CALL "tools/call"
#define TOOL_NAME_MAX 256

#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./$"

/* Outside the range that JSON-RPC reserves, where the SDKs act on some codes. */
#define ERROR_REFUSED (-31403)

static bool is_plain(const char *text)
{
    return !text[strspn(text, PLAIN_CHARACTERS)];
}

/* Whether `text` is the letters of `word`, if case and punctuation are ignored. */
static bool resembles(const char *text, const char *word)
{
    for (; *text; text++)
        if (isalnum((unsigned char)*text) && tolower((unsigned char)*text) != *word++)
            return false;
    return !*word;
}

/* A framework may merge the URL's parameters into the body's members. Keys and options are fine. */
static bool url_has_member(const char *path)
{
    for (const char *at = strchr(path, '?'); at; at = strpbrk(at + 1, "&;")) {
        AUTO_FREE char *name = xasprintf("%.*s", (int)strcspn(at + 1, "=&;["), at + 1);

        if (strchr(name, '%') || resembles(name, "method") || resembles(name, "params"))
            return true;
    }
    return false;
}

static const char *check_head(const struct body *body)
{
    if (strcmp(body->method, "POST") != 0)
        return "an MCP message must be a POST";
    if (url_has_member(body->path))
        return "the URL has a parameter that a server may read in place of the MCP message's own";
    if (!json_body_has_type(body, "application/json"))
        return "an MCP message needs Content-Type: application/json, in UTF-8";
    return NULL;
}

static bool is_message(const json_t *message)
{
    static const char *const of_request[] = {"jsonrpc", "id", "method", "params", NULL};
    static const char *const of_result[] = {"jsonrpc", "id", "result", NULL};
    static const char *const of_error[] = {"jsonrpc", "id", "error", NULL};

    if (!json_has_text(message, "jsonrpc", "2.0"))
        return false;
    if (json_text(message, "method"))
        return json_body_has_only(message, of_request);
    if (json_object_get(message, "result"))
        return json_body_has_only(message, of_result);
    return json_object_get(message, "error") && json_body_has_only(message, of_error);
}

/*
 * Revisions and extensions keep adding methods of the form AREA/ACTION. But a lenient server may
 * take `Tools/Call`, `call_tool` or the bare name of a tool for a call.
 */
static bool is_other_method(const char *method)
{
    if (string_equal(method, "initialize") || string_equal(method, "ping") ||
        string_equal(method, "tools/list"))
        return true;
    return is_plain(method) && isalpha((unsigned char)*method) && strchr(method, '/') &&
           !strcasestr(method, "tool");
}

/* No server can trim, cut or normalise such a name into another. */
static bool is_tool_name(const char *name)
{
    const size_t length = strlen(name);

    for (size_t i = 0; i < length; i++)
        if (name[i] < ' ' || name[i] > '~')
            return false;
    return length && length <= TOOL_NAME_MAX && name[0] != ' ' && name[length - 1] != ' ';
}

static bool is_lookalike(const char *key, const char *member)
{
    return resembles(key, member) && strcmp(key, member) != 0;
}

static const char *check_call(json_t *params)
{
    const char *key;
    json_t *value;

    if (!json_text(params, "name"))
        return "the tools/call names no tool";
    if (!is_tool_name(json_text(params, "name")))
        return "a tool's name must be 1 to 256 printable ASCII characters, with no space around it";
    json_object_foreach(params, key, value)
        if (!is_plain(key) || is_lookalike(key, "name") || is_lookalike(key, "arguments"))
            return "the tools/call has a member that a server may take for name or arguments";
    return NULL;
}

/* Whether a header's value spells `text`, which may be NULL: as it is, or as =?base64?...?=. */
static bool spells(const char *value, const char *text)
{
    if (!text || strncmp(value, "=?", 2) != 0)
        return string_equal(value, text);

    const size_t length = strlen(text);
    AUTO_FREE unsigned char *digits = xcalloc(length / 3 + 2, 4);

    EVP_EncodeBlock(digits, (const unsigned char *)text, (int)length);

    AUTO_FREE char *encoded = xasprintf("=?base64?%s?=", (const char *)digits);

    return strcmp(value, encoded) == 0;
}

static bool spells_subject(const char *value, const json_t *message)
{
    const json_t *params = json_object_get(message, "params");

    if (json_has_text(message, "method", TOOLS_CALL))
        return spells(value, json_text(params, "name"));
    return spells(value, json_text(params, "name")) || spells(value, json_text(params, "uri")) ||
           spells(value, json_text(params, "taskId"));
}

/* A gateway may route by these alone. Under CGI, Mcp_Name is the same field as Mcp-Name. */
static bool headers_agree(const struct head *head, const json_t *message)
{
    size_t methods = 0, names = 0;

    for (size_t i = 0; i < head->count; i++) {
        const struct head_field field = head_at(head, i);

        if (resembles(field.name, "mcpmethod") &&
            (methods++ || !json_has_text(message, "method", field.value)))
            return false;
        if (resembles(field.name, "mcpname") && (names++ || !spells_subject(field.value, message)))
            return false;
    }
    return true;
}

static const char *read_message(const struct body *body, char **tool)
{
    const char *fault = check_head(body);
    AUTO_JSON json_t *message = fault ? NULL : json_body_load(body, JSON_REJECT_DUPLICATES, &fault);
    const char *method = json_text(message, "method");
    json_t *params = json_object_get(message, "params");

    if (!message)
        return fault;
    if (!is_message(message))
        return "the body is not a JSON-RPC 2.0 message with only the members of one";
    if (!headers_agree(body->head, message))
        return "the header Mcp-Method or Mcp-Name does not agree with the body";
    if (!string_equal(method, TOOLS_CALL))
        return !method || is_other_method(method)
                   ? NULL
                   : "the method is not one of MCP's, and a server may take it for a tool's call";
    fault = check_call(params);
    if (!fault)
        string_set(tool, json_text(params, "name"));
    return fault;
}

static enum body_progress read_mcp(const struct body *body, struct request_content *content)
{
    const char *fault = read_message(body, &content->tool);

    if (!fault)
        return BODY_READ;
    content->fault = fault;
    return BODY_UNREADABLE;
}

/* The revision of 2026-07-28 requires `resultType`, and the earlier ones ignore it. */
static json_t *tool_error(json_t *id, const char *text)
{
    return json_pack("{s:s, s:O, s:{s:s, s:[{s:s, s:o}], s:b}}", "jsonrpc", "2.0", "id", id,
                     "result", "resultType", "complete", "content", "type", "text", "text",
                     json_body_message(text), "isError", true);
}

static json_t *protocol_error(json_t *id, const char *reason, const char *text)
{
    return json_pack("{s:s, s:O, s:{s:i, s:o, s:{s:s}}}", "jsonrpc", "2.0", "id", id, "error",
                     "code", ERROR_REFUSED, "message", json_body_message(text), "data", "reason",
                     reason);
}

/* MCP's clients take a 401 or a 403 as a call to log in, and a 404 as the end of their session. */
static bool refuse_mcp(const struct body *body, const char *reason, const char *text,
                       struct own_reply *reply)
{
    const char *fault, *accepted = head_find(body->head, "accept");
    AUTO_JSON json_t *message =
        body->is_whole && body->size <= mcp_reader.limit ? json_body_load(body, 0, &fault) : NULL;
    json_t *id = json_object_get(message, "id");

    if (json_text(message, "method") && (json_is_string(id) || json_is_number(id)))
        json_body_reply(reply, 200,
                        json_has_text(message, "method", TOOLS_CALL)
                            ? tool_error(id, text)
                            : protocol_error(id, reason, text));
    else if (accepted && strcasestr(accepted, "text/event-stream"))
        json_body_reply(reply, 400, protocol_error(json_null(), reason, text));
    else
        return false;
    return true;
}

const struct body_reader mcp_reader = {
    .limit = 8 * 1024 * 1024,
    .over_limit = "the MCP message is over 8 MiB",
    .read = read_mcp,
    .refuse = refuse_mcp,
};
