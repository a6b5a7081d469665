/*
 * A reply may be of any size and must not wait, so this builds no tree. It follows the JSON a byte
 * at a time, and holds back only the start of a tool, up to its name. What stays is not rewritten.
 */
#include "workers/relay/bodies/tool_list.h"

#include "base/alloc.h"
#include "base/json.h"
#include "workers/relay/buffer.h"

#define HELD_MAX (1024 * 1024)
#define DATA_FIELD "data:"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* How far the open brackets follow the way to a tool, in {"result": {"tools": [{...}]}}. */
enum place {
    IN_NOTHING,
    IN_MESSAGE,
    IN_RESULT,
    IN_LIST,
    IN_TOOL
};

/* What becomes of a byte. */
enum fate {
    FATE_PASS,
    FATE_DROP,
    FATE_HOLD,
    FATE_RELEASE, /* it follows all that is held */
};

/* Where one JSON text has got to. Starts zeroed. */
struct position {
    enum place place;
    size_t aside; /* brackets that are open beyond `place` */
    bool in_string, is_escaped;

    /* The last string directly in `place`, with its quotes. Has room for \u before each letter. */
    char key[48];
    size_t key_length;
    bool is_wanted; /* the value that comes next is that of the member which leads on */

    bool has_shown;    /* IN_LIST: so the next tool needs a comma */
    enum fate tool;    /* IN_TOOL: FATE_HOLD until its name is known */
    size_t name_start; /* in `held`, or 0 outside the name */
};

/* Where an event stream has got to. */
struct line {
    size_t mark_length; /* of the byte order mark that may start the stream */
    size_t length;      /* counts no further than DATA_FIELD */
    bool is_other;      /* than a line of data */
    bool follows_cr;
};

struct tool_list {
    struct stage stage;
    tool_test *is_shown;
    void *context;
    bool is_event_stream;
    struct line line;
    struct position position;
    struct buffer held, out;
};

static bool key_is(const struct position *at, const char *name)
{
    if (at->key_length > sizeof(at->key))
        return false;

    AUTO_JSON json_t *key = json_loadb(at->key, at->key_length, JSON_DECODE_ANY, NULL);

    return json_is_string(key) && strcmp(json_string_value(key), name) == 0;
}

/* At the closing quote of the name, which is not held yet. */
static enum fate judge_tool(struct tool_list *list)
{
    struct position *at = &list->position;
    AUTO_FREE char *quoted = xasprintf("%.*s\"", (int)(buffer_size(&list->held) - at->name_start),
                                       buffer_data(&list->held) + at->name_start);
    AUTO_JSON json_t *name = json_loads(quoted, JSON_DECODE_ANY, NULL);
    const bool is_shown = name && list->is_shown(json_string_value(name), list->context);

    at->name_start = 0;
    at->tool = is_shown ? FATE_PASS : FATE_DROP;
    return is_shown ? FATE_RELEASE : FATE_DROP;
}

/* The list's own commas go, and one comes back before each tool that stays but the first. */
static enum fate fate_here(const struct position *at)
{
    return at->place == IN_TOOL ? at->tool : at->place == IN_LIST ? FATE_DROP : FATE_PASS;
}

static void note_key(struct position *at, char c)
{
    if (at->key_length < sizeof(at->key))
        at->key[at->key_length] = c;
    at->key_length++;
}

static enum fate take_in_string(struct tool_list *list, char c)
{
    struct position *at = &list->position;

    note_key(at, c);
    at->in_string = at->is_escaped || c != '"';
    at->is_escaped = !at->is_escaped && c == '\\';
    return !at->in_string && at->name_start ? judge_tool(list) : fate_here(at);
}

static enum fate open_bracket(struct tool_list *list, char c, bool is_wanted)
{
    struct position *at = &list->position;
    const enum fate outside = fate_here(at);
    const bool leads_on =
        at->place == IN_NOTHING || at->place == IN_LIST || (is_wanted && at->place != IN_TOOL);

    if (at->place == IN_NOTHING && c == '[') /* a batch, whose messages count as any other */
        return outside;
    if (at->aside || !leads_on || c != (at->place == IN_RESULT ? '[' : '{')) {
        at->aside++;
        return outside;
    }
    at->place++;
    if (at->place == IN_LIST)
        at->has_shown = false;
    if (at->place != IN_TOOL)
        return outside;
    buffer_clear(&list->held);
    return at->tool = FATE_HOLD;
}

static enum fate close_bracket(struct position *at)
{
    const enum fate inside = at->place == IN_LIST && !at->aside ? FATE_PASS : fate_here(at);

    if (at->aside)
        at->aside--;
    else if (at->place != IN_NOTHING)
        at->place--;
    return inside;
}

static enum fate take_json(struct tool_list *list, char c)
{
    static const char *const wanted[IN_TOOL + 1] = {
        [IN_MESSAGE] = "result", [IN_RESULT] = "tools", [IN_TOOL] = "name"};
    struct position *at = &list->position;

    if (at->in_string)
        return take_in_string(list, c);
    if (c == ' ' || c == '\t' || c == '\r' || c == '\n')
        return fate_here(at);

    const bool is_wanted = TAKE(at->is_wanted, false);

    if (c == '{' || c == '[')
        return open_bracket(list, c, is_wanted);
    if (c == '}' || c == ']')
        return close_bracket(at);
    if (c == ':') {
        at->is_wanted = !at->aside && wanted[at->place] && key_is(at, wanted[at->place]);
    } else if (c == '"') {
        at->in_string = true;
        at->key_length = 0;
        note_key(at, c);
        if (is_wanted && fate_here(at) == FATE_HOLD)
            at->name_start = buffer_size(&list->held);
    }
    return fate_here(at);
}

/*
 * Line ends and field names always pass, so a tool that spans lines of data leaves empty ones
 * behind. To JSON those are white space.
 */
static enum fate take_event_stream(struct tool_list *list, char c)
{
    struct line *line = &list->line;
    const bool follows_cr = TAKE(line->follows_cr, c == '\r');

    if (line->mark_length < strlen(BYTE_ORDER_MARK) && c == BYTE_ORDER_MARK[line->mark_length]) {
        line->mark_length++;
        return FATE_PASS;
    }
    line->mark_length = strlen(BYTE_ORDER_MARK);
    if (c == '\r' || c == '\n') {
        if (!line->length && !(c == '\n' && follows_cr))
            list->position = (struct position){0};
        line->length = 0;
        line->is_other = false;
    } else if (line->length < strlen(DATA_FIELD)) {
        line->is_other |= c != DATA_FIELD[line->length++];
    } else if (!line->is_other) {
        return take_json(list, c);
    }
    return FATE_PASS;
}

static void release(struct tool_list *list)
{
    if (TAKE(list->position.has_shown, true))
        buffer_append(&list->out, ",", 1);
    buffer_append(&list->out, buffer_data(&list->held), buffer_size(&list->held));
    buffer_clear(&list->held);
}

/* A tool that the reply's end cuts off before its name is dropped, so `is_last` changes nothing. */
static const char *pass(struct stage *stage, struct span *bytes, bool is_last)
{
    struct tool_list *list = (struct tool_list *)stage;
    size_t copied = 0; /* the bytes before this one are in `out`, held or dropped */

    (void)is_last;
    buffer_clear(&list->out);
    for (size_t i = 0; i < bytes->size; i++) {
        const char c = bytes->data[i];
        const enum fate fate =
            list->is_event_stream ? take_event_stream(list, c) : take_json(list, c);

        if (fate == FATE_PASS)
            continue;
        buffer_append(&list->out, bytes->data + copied, i - copied);
        copied = i + 1;
        if (fate != FATE_DROP)
            buffer_append(&list->held, &c, 1);
        if (fate == FATE_RELEASE)
            release(list);
        if (buffer_size(&list->held) > HELD_MAX)
            return "a tool in the server's list has over 1 MiB before its name";
    }
    if (copied) {
        buffer_append(&list->out, bytes->data + copied, bytes->size - copied);
        *bytes = (struct span){buffer_data(&list->out), buffer_size(&list->out)};
    }
    return NULL;
}

static void free_list(struct stage *stage)
{
    struct tool_list *list = (struct tool_list *)stage;

    buffer_clear(&list->held);
    buffer_clear(&list->out);
    free(list);
}

struct stage *tool_list_open(const char *request_method, bool calls_tool, const struct head *reply,
                             tool_test *is_shown, void *context)
{
    /* A GET may resume the stream of a tools/list. The SDK reads its reply whatever the type. */
    const bool is_get = strcmp(request_method, "GET") == 0;
    const char *type = head_find(reply, "content-type") ?: "";
    const bool is_json = strcasestr(type, "application/json");
    const bool is_event_stream = strcasestr(type, "text/event-stream") || (is_get && !is_json);

    if (calls_tool || !(is_get || strcmp(request_method, "POST") == 0) ||
        !(is_json || is_event_stream))
        return NULL;

    struct tool_list *list = xcalloc(1, sizeof(*list));

    *list = (struct tool_list){.stage = {pass, free_list},
                               .is_shown = is_shown,
                               .context = context,
                               .is_event_stream = is_event_stream};
    return &list->stage;
}
