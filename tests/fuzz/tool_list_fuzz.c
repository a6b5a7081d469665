/* An input is an MCP server's reply, as JSON and as an event stream. */
#include "fuzz.h"

#include "../unit/json_bodies.h"

#define AUTO_BUFFER CLEANUP(buffer_clear)

/* What comes out must not depend on where the reply was split. */
static struct buffer filter(const char *type, struct span reply)
{
    struct buffer whole = {0};
    AUTO_BUFFER struct buffer split = {0};

    REQUIRE(!filter_reply(type, reply, SIZE_MAX / 2, &whole));
    REQUIRE(!filter_reply(type, reply, 1 + reply.size % 17, &split));
    REQUIRE(buffer_size(&whole) == buffer_size(&split));
    REQUIRE(memcmp(buffer_data(&whole), buffer_data(&split), buffer_size(&whole)) == 0);
    return whole;
}

static void remove_hidden_tools(json_t *message)
{
    json_t *tools = json_object_get(json_object_get(message, "result"), "tools");

    for (size_t i = json_array_size(tools); i-- > 0;)
        if (!starts_with_get(json_text(json_array_get(tools, i), "name") ?: "", NULL))
            json_array_remove(tools, i);
}

static void require_json(const struct buffer *text, const json_t *expected)
{
    AUTO_JSON json_t *actual = json_loadb(buffer_data(text), buffer_size(text), 0, NULL);

    REQUIRE(json_equal(actual, expected));
}

/* Sends each line of the JSON as a line of data, and joins those that come out. */
static void check_as_event(const char *json, const char *line_end, const json_t *expected)
{
    AUTO_BUFFER struct buffer event = {0}, joined = {0};

    for (const char *at = json; *at; at += strspn(at, "\r\n")) {
        const size_t length = strcspn(at, "\r\n");

        buffer_append(&event, "data:", strlen("data:"));
        buffer_append(&event, at, length);
        buffer_append(&event, line_end, strlen(line_end));
        at += length;
    }

    AUTO_BUFFER struct buffer out =
        filter("text/event-stream", (struct span){buffer_data(&event), buffer_size(&event)});

    buffer_append(&out, "", 1);
    for (const char *at = buffer_data(&out); *at;) {
        const char *end = strstr(at, line_end);

        REQUIRE(end && strncmp(at, "data:", strlen("data:")) == 0);
        at += strlen("data:");
        buffer_append(&joined, at, (size_t)(end - at) + 1);
        at = end + strlen(line_end);
    }
    require_json(&joined, expected);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const line_ends[] = {"\n", "\r\n", "\r"};
    const struct span reply = {(const char *)data, size};
    AUTO_FREE char *text = fuzz_text(data, size);
    AUTO_BUFFER struct buffer json = filter("application/json", reply);
    AUTO_BUFFER struct buffer events = filter("text/event-stream", reply);
    AUTO_JSON json_t *message = json_loads(text, JSON_REJECT_DUPLICATES, NULL);

    if (!memchr(data, '[', size))
        REQUIRE(buffer_size(&events) == size && memcmp(buffer_data(&events), data, size) == 0);
    if (!json_is_object(message) || strlen(text) != size)
        return 0;
    remove_hidden_tools(message);
    require_json(&json, message);
    check_as_event(text, line_ends[size % ARRAY_SIZE(line_ends)], message);
    return 0;
}
