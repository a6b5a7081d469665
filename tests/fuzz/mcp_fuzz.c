/* An input is the body of a POST to an MCP server. */
#include "fuzz.h"

#include <strings.h>

#include "../unit/json_bodies.h"
#include "base/strings.h"

/* As Go's parser finds a member: in any case, and the last one counts. */
static json_t *lenient_get(json_t *object, const char *name)
{
    json_t *found = NULL, *value;
    const char *key;

    json_object_foreach(object, key, value)
        if (strcasecmp(key, name) == 0)
            found = value;
    return found;
}

static void check_lenient_server(json_t *message, const char *tool)
{
    const char *method = json_string_value(lenient_get(message, "method"));
    const char *name = json_string_value(lenient_get(lenient_get(message, "params"), "name"));

    REQUIRE(json_is_object(message));
    REQUIRE(string_equal(tool, method && strcasestr(method, "tools/call") ? name : NULL));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct head head = HEAD(JSON_TYPE, "Accept", "text/event-stream");
    const struct body body = post_of(&head, data, size);
    struct request_content content = {0};
    const bool is_read = mcp_reader.read(&body, &content) == BODY_READ;
    AUTO_FREE char *tool = content.tool;
    AUTO_JSON json_t *message = json_loadb(body.data, size, JSON_ALLOW_NUL, NULL);
    unsigned status = 0;
    AUTO_JSON json_t *refusal = refusal_of(&mcp_reader, &body, &status);

    REQUIRE(is_read == !content.fault && (is_read || !tool));
    REQUIRE(refusal && (status == 200 || status == 400));
    if (is_read && message)
        check_lenient_server(message, tool);
    if (tool && json_is_integer(json_object_get(message, "id"))) {
        REQUIRE(json_equal(json_object_get(message, "id"), json_object_get(refusal, "id")));
        REQUIRE(json_is_true(json_object_get(json_object_get(refusal, "result"), "isError")));
    }
    return 0;
}
