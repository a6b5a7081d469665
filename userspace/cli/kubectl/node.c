#include "cli/kubectl/node.h"

#include "api/errors.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/duration.h"
#include "cli/output.h"
#include "events/text.h"

#define LINES_AT_A_TIME 256

void pods_clear(struct pods *pods)
{
    for (size_t i = 0; i < pods->count; i++) {
        free(pods->items[i].name);
        free(pods->items[i].uid);
    }
    free(pods->items);
    *pods = (struct pods){0};
}

struct node *node_get(struct node **nodes, const char *name)
{
    struct node *node;

    HASH_FIND_STR(*nodes, name, node);
    if (node)
        return node;
    node = xcalloc(1, sizeof(*node));
    node->name = xstrdup(name);
    HASH_ADD_KEYPTR(hh, *nodes, node->name, strlen(name), node);
    return node;
}

void nodes_free(struct node **nodes)
{
    struct node *next = *nodes;

    HASH_CLEAR(hh, *nodes);
    while (next) {
        AUTO_FREE struct node *node = TAKE(next, next->hh.next);

        exec_close(node->exec);
        free(node->name);
        free(node->agent);
        free(node->fault);
        pods_clear(&node->pods);
        json_decref(node->sandboxes);
        json_decref(node->requests);
        json_decref(node->results);
        json_decref(node->event);
    }
}

void node_fail(struct node *node, int code, const char *message)
{
    string_set(&node->fault, message);
    exec_close(TAKE_PTR(node->exec));
    json_decref(TAKE_PTR(node->requests));
    node->code = code;
    node->state = NODE_FAILED;
    node->has_synced = node->has_news = true;
}

static bool is_sandbox(const json_t *item)
{
    return json_text(item, "id");
}

static bool is_result(const json_t *item)
{
    return json_is_object(item);
}

static bool is_request(const json_t *item)
{
    const json_t *each;
    size_t index;

    json_array_foreach(json_object_get(item, "headers"), index, each)
        if (!json_text(each, "name") || !json_text(each, "value"))
            return false;
    json_array_foreach(json_object_get(item, "refs"), index, each)
        if (!json_is_string(each))
            return false;
    if (json_object_get(item, "method") && (!json_text(item, "method") || !json_text(item, "url") ||
                                            !json_text(item, "body") || !json_text(item, "sha256")))
        return false;
    return json_text(item, "id") && json_text(item, "sandbox_id") && json_text(item, "name") &&
           json_text(item, "rule") && json_text(item, "origin");
}

static bool take_list(struct node *node, json_t *list, bool (*is_good)(const json_t *),
                      json_t **place)
{
    json_t *item;
    size_t index;

    if (!list)
        return true;
    json_array_foreach(list, index, item) {
        if (!is_good(item))
            return false;
        json_object_set_new(item, "node", json_string(node->name));
    }
    json_decref(TAKE(*place, json_incref(list)));
    node->has_news = true;
    return json_is_array(list);
}

static bool take_event(struct node *node, const json_t *line)
{
    json_t *event = json_object_get(line, "event");

    if (!event)
        return true;
    if (duration_parse_rfc3339(json_text(event, "time") ?: "", &node->event_ns) < 0)
        return false;
    json_object_set_new(event, "node", json_string(node->name));
    node->event = json_incref(event);
    node->event_has_ended = json_is_true(json_object_get(line, "ended"));
    node->seq = (uint64_t)json_number_at(event, "seq");
    return true;
}

static void take_failure(struct node *node, const json_t *line)
{
    struct error error;
    const int code = api_error_from_json(line, &error);
    const char *messages = exec_messages(node->exec);
    AUTO_FREE char *message = xasprintf("%s%s%.*s", error.text, *messages ? ": " : "",
                                        (int)strcspn(messages, "\n"), messages);

    node_fail(node, code, message);
}

static void take_line(struct node *node, const json_t *line)
{
    if (json_object_get(line, "error")) {
        take_failure(node, line);
        return;
    }
    if (!take_list(node, json_object_get(line, "sandboxes"), is_sandbox, &node->sandboxes) ||
        !take_list(node, json_object_get(line, "requests"), is_request, &node->requests) ||
        !take_list(node, json_object_get(line, "results"), is_result, &node->results) ||
        !take_event(node, line)) {
        node_fail(node, -EPROTO, "its answer makes no sense");
        return;
    }
    node->state = json_is_true(json_object_get(line, "done")) ? NODE_DONE : NODE_ANSWERING;
    node->seq = (uint64_t)json_number_at(line, "seq") ?: node->seq;
    node->has_synced |= node->state == NODE_DONE || json_is_true(json_object_get(line, "synced"));
    node->has_news |= node->fault != NULL;
    free(TAKE_PTR(node->fault));
    if (node->state == NODE_DONE)
        exec_close(TAKE_PTR(node->exec));
}

bool node_read(struct node *node)
{
    int lines = 0;

    for (; node->exec && !node->event && lines < LINES_AT_A_TIME; lines++) {
        AUTO_JSON json_t *line = NULL;
        struct error error;
        const int result = exec_next(node->exec, &line, &error);

        if (result == 0)
            break;
        /* "Not found" would read as if it were the sandbox, and not the agent's pod. */
        if (result < 0)
            node_fail(node, result == -EPERM || result == -EACCES ? result : -ECONNABORTED,
                      error.text);
        else
            take_line(node, line);
    }
    return lines;
}

json_t *node_describe_failure(const struct node *node)
{
    json_t *failure = output_describe_error(node->code, node->fault);
    json_t *pods = node->pods.count ? json_array() : NULL;

    for (size_t i = 0; i < node->pods.count; i++)
        json_array_append_new(pods, json_string(node->pods.items[i].name));
    json_object_update_new(failure, json_pack("{s:s, s:o*}", "node", node->name, "pods", pods));
    return failure;
}

json_t *node_item_for_people(const json_t *item, const char *key)
{
    json_t *copy = json_deep_copy(item), *value;
    const char *pod = json_text(item, "pod"), *node = json_text(item, "node"), *name;

    json_object_set_new(copy, key,
                        json_sprintf("%s%s%s%s%s", json_text(item, "namespace") ?: "",
                                     pod ? "/" : "", pod ?: "", node ? pod ? " on " : "on " : "",
                                     node ?: ""));
    /* The views print some of these as they are, but escape a body's lines and all that is nested.
     */
    json_object_foreach(copy, name, value) {
        AUTO_FREE char *escaped = text_escape(json_string_value(value));

        if (json_is_string(value) && strcmp(name, "body") != 0)
            json_string_set(value, escaped);
    }
    return copy;
}
