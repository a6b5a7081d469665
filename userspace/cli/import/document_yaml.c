/*
 * Built from libyaml's events. Its own loader sets no limit on depth, scans in time that is
 * quadratic in it, and searches every anchor for each alias.
 */
#include <yaml.h>

#include "base/alloc.h"
#include "cli/import/document.h"

/* Aliases may repeat this much, and this many times the file's size. A node weighs a few bytes. */
#define FREE_ALIAS_WEIGHT ((size_t)8 << 20)
#define ALIAS_FACTOR 16
#define NODE_WEIGHT 16

#define NO_MEMORY "there is not enough memory to read it"

struct reader {
    yaml_parser_t parser;
    yaml_event_t event; /* the last that was read */
    json_t *anchors;    /* from a name to [value, weight], or to null until its value ends */
    size_t weight;      /* of all that was read, with each alias written out */
    size_t alias_room;
    struct error *error;
};

static int fail(const struct reader *reader, const char *what)
{
    return error_set(reader->error, -EINVAL, "line %zu has %s", reader->event.start_mark.line + 1,
                     what);
}

static int next_event(struct reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;

    yaml_event_delete(&reader->event);
    if (yaml_parser_parse(&reader->parser, &reader->event))
        return 0;
    if (parser->error == YAML_MEMORY_ERROR)
        return error_set(reader->error, -ENOMEM, NO_MEMORY);
    if (parser->error == YAML_READER_ERROR)
        return error_set(reader->error, -EINVAL, "byte %zu is not valid YAML: %s",
                         parser->problem_offset, parser->problem);
    return error_set(reader->error, -EINVAL, "line %zu is not valid YAML: %s",
                     parser->problem_mark.line + 1, parser->problem ? parser->problem : "");
}

/* Reads the node that the last event starts. The caller owns `value`, also after a failure. */
static int read_node(struct reader *reader, int depth, json_t **value);

static int read_alias(struct reader *reader, json_t **value)
{
    const json_t *anchor =
        json_object_get(reader->anchors, (const char *)reader->event.data.alias.anchor);
    const size_t weight = (size_t)json_integer_value(json_array_get(anchor, 1));

    if (!json_is_array(anchor))
        return fail(reader, anchor ? "a value that contains itself" : "an alias with no anchor");
    if (weight > reader->alias_room)
        return fail(reader, "aliases or merges that repeat too much for a file of this size");
    reader->alias_room -= weight;
    reader->weight += weight;
    *value = json_incref(json_array_get(anchor, 0));
    return 0;
}

static int read_scalar(struct reader *reader, json_t **value)
{
    const char *text = (const char *)reader->event.data.scalar.value;
    const bool is_null = reader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                         (!*text || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0);

    if (strlen(text) != reader->event.data.scalar.length)
        return fail(reader, "a NUL character");
    reader->weight += strlen(text);
    *value = is_null ? json_null() : json_string_nocheck(text);
    return 0;
}

static int read_sequence(struct reader *reader, int depth, json_t *array)
{
    int result;

    while ((result = next_event(reader)) == 0 && reader->event.type != YAML_SEQUENCE_END_EVENT) {
        AUTO_JSON json_t *item = NULL;

        result = read_node(reader, depth, &item);
        if (result < 0)
            break;
        json_array_append(array, item);
    }
    return result;
}

static int read_pair(struct reader *reader, int depth, json_t *object)
{
    AUTO_JSON json_t *key = NULL;
    AUTO_JSON json_t *value = NULL;
    int result = read_node(reader, depth, &key);
    const char *name = json_is_null(key) ? "null" : json_string_value(key);

    if (result < 0)
        return result;
    if (!name)
        return fail(reader, "a key that is not text; render a template first");
    if (json_object_get(object, name))
        return fail(reader, "a key for the second time");
    result = next_event(reader);
    if (result == 0)
        result = read_node(reader, depth, &value);
    if (result == 0)
        json_object_set_nocheck(object, name, value);
    return result;
}

static int merge(const struct reader *reader, json_t *object, json_t *other)
{
    if (!json_is_object(other))
        return fail(reader, "the end of a mapping whose << is not a mapping");
    json_object_update_missing(object, other);
    return 0;
}

static int read_mapping(struct reader *reader, int depth, json_t *object)
{
    int result = next_event(reader);

    while (result == 0 && reader->event.type != YAML_MAPPING_END_EVENT) {
        result = read_pair(reader, depth, object);
        if (result == 0)
            result = next_event(reader);
    }

    AUTO_JSON json_t *merged = json_incref(json_object_get(object, "<<"));

    json_object_del(object, "<<");
    if (result == 0 && merged && !json_is_array(merged))
        return merge(reader, object, merged);
    for (size_t i = 0; result == 0 && i < json_array_size(merged); i++)
        result = merge(reader, object, json_array_get(merged, i));
    return result;
}

static int read_content(struct reader *reader, int depth, json_t **value)
{
    reader->weight += NODE_WEIGHT;
    if (reader->event.type == YAML_SCALAR_EVENT)
        return read_scalar(reader, value);
    if (depth == DOCUMENT_MAX_DEPTH)
        return fail(reader, DOCUMENT_TOO_DEEP);
    if (reader->event.type == YAML_SEQUENCE_START_EVENT)
        return read_sequence(reader, depth + 1, *value = json_array());
    return read_mapping(reader, depth + 1, *value = json_object());
}

static const yaml_char_t *anchor_of(const yaml_event_t *event)
{
    if (event->type == YAML_SCALAR_EVENT)
        return event->data.scalar.anchor;
    return event->type == YAML_SEQUENCE_START_EVENT ? event->data.sequence_start.anchor
                                                    : event->data.mapping_start.anchor;
}

static int read_node(struct reader *reader, int depth, json_t **value)
{
    if (reader->event.type == YAML_ALIAS_EVENT)
        return read_alias(reader, value);
    if (!anchor_of(&reader->event))
        return read_content(reader, depth, value);

    AUTO_FREE char *anchor = xstrdup((const char *)anchor_of(&reader->event));
    const size_t before = reader->weight;

    json_object_set_new(reader->anchors, anchor, json_null());

    const int result = read_content(reader, depth, value);

    if (result == 0)
        json_object_set_new(reader->anchors, anchor,
                            json_pack("[OI]", *value, (json_int_t)(reader->weight - before)));
    return result;
}

static int read_document(struct reader *reader, json_t *documents)
{
    AUTO_JSON json_t *anchors = json_object();
    AUTO_JSON json_t *root = NULL;
    int result = next_event(reader);

    reader->anchors = anchors;
    if (result == 0)
        result = read_node(reader, 0, &root);
    if (result == 0)
        json_array_append(documents, root);
    reader->anchors = NULL;
    return result;
}

/* libyaml compares each %TAG with all the others, and copies it into every node that uses it. */
static bool has_tag_directive(const char *text)
{
    for (const char *at = text; (at = strstr(at, "%TAG")); at++) {
        const bool may_start_line = at == text || strchr("\r\n", at[-1]) || (at[-1] & 0x80);

        if (may_start_line && strchr(" \t", at[strlen("%TAG")]))
            return true;
    }
    return false;
}

int document_read_yaml(const char *text, json_t **documents, struct error *error)
{
    AUTO_JSON json_t *all = json_array();
    struct reader reader = {.alias_room = FREE_ALIAS_WEIGHT + ALIAS_FACTOR * strlen(text),
                            .error = error};
    int result = 0;

    if (has_tag_directive(text))
        return error_set(error, -EINVAL, "it has a %%TAG directive, which no format here uses");
    if (!yaml_parser_initialize(&reader.parser))
        return error_set(error, -ENOMEM, NO_MEMORY);
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text, strlen(text));
    while (result == 0 && reader.event.type != YAML_STREAM_END_EVENT) {
        result = next_event(&reader);
        if (result == 0 && reader.event.type == YAML_DOCUMENT_START_EVENT)
            result = read_document(&reader, all);
    }
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    if (result == 0)
        *documents = TAKE_PTR(all);
    return result;
}
