#include <yaml.h>

#include "base/alloc.h"
#include "cli/import/document.h"

#define MAX_DEPTH 64

struct conversion {
    const yaml_node_t *nodes;
    json_t **values; /* of each node, so that an alias costs no copy */
    struct error *error;
};

static json_t *fail(const struct conversion *conversion, const yaml_node_t *node, const char *what)
{
    error_set(conversion->error, -EINVAL, "line %zu has %s", node->start_mark.line + 1, what);
    return NULL;
}

static json_t *convert(const struct conversion *conversion, int id, int depth);

static json_t *convert_scalar(const struct conversion *conversion, const yaml_node_t *node)
{
    const char *text = (const char *)node->data.scalar.value;

    if (strlen(text) != node->data.scalar.length)
        return fail(conversion, node, "a NUL character");
    if (node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
        (!*text || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0))
        return json_null();
    return json_string_nocheck(text);
}

static json_t *convert_sequence(const struct conversion *conversion, const yaml_node_t *node,
                                int depth)
{
    AUTO_JSON json_t *array = json_array();

    for (const yaml_node_item_t *item = node->data.sequence.items.start;
         item < node->data.sequence.items.top; item++)
        if (json_array_append(array, convert(conversion, *item, depth)) < 0)
            return NULL;
    return TAKE_PTR(array);
}

static json_t *convert_mapping(const struct conversion *conversion, const yaml_node_t *node,
                               int depth)
{
    AUTO_JSON json_t *object = json_object();

    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = &conversion->nodes[pair->key - 1];

        if (key->type != YAML_SCALAR_NODE)
            return fail(conversion, key, "a key that is not text; render a template first");

        const char *name = (const char *)key->data.scalar.value;

        if (json_object_get(object, name))
            return fail(conversion, key, "a key for the second time");
        if (json_object_set_nocheck(object, name, convert(conversion, pair->value, depth)) < 0)
            return NULL;
    }

    AUTO_JSON json_t *merged = json_incref(json_object_get(object, "<<"));

    json_object_del(object, "<<");
    json_object_update_missing(object, merged);
    for (size_t i = 0; i < json_array_size(merged); i++)
        json_object_update_missing(object, json_array_get(merged, i));
    return TAKE_PTR(object);
}

/* The result is borrowed, and NULL after a failure. */
static json_t *convert(const struct conversion *conversion, int id, int depth)
{
    const yaml_node_t *node = &conversion->nodes[id - 1];
    json_t **value = &conversion->values[id - 1];

    if (*value)
        return *value;
    if (depth == MAX_DEPTH)
        return fail(conversion, node, "a value that is nested too deeply, or contains itself");
    if (node->type == YAML_SCALAR_NODE)
        *value = convert_scalar(conversion, node);
    else if (node->type == YAML_SEQUENCE_NODE)
        *value = convert_sequence(conversion, node, depth + 1);
    else
        *value = convert_mapping(conversion, node, depth + 1);
    return *value;
}

/* Returns 1 after a document, 0 at the end, or a negative errno. */
static int read_document(yaml_parser_t *parser, json_t *documents, struct error *error)
{
    yaml_document_t document;

    if (!yaml_parser_load(parser, &document)) {
        if (parser->error == YAML_READER_ERROR)
            return error_set(error, -EINVAL, "byte %zu is not valid YAML: %s",
                             parser->problem_offset, parser->problem);
        return error_set(error, -EINVAL, "line %zu is not valid YAML: %s",
                         parser->problem_mark.line + 1, parser->problem ? parser->problem : "");
    }

    const size_t count = (size_t)(document.nodes.top - document.nodes.start);
    AUTO_FREE json_t **values = xcalloc(count, sizeof(*values));
    const struct conversion conversion = {document.nodes.start, values, error};
    int result = 0;

    if (count > 0)
        result = json_array_append(documents, convert(&conversion, 1, 0)) < 0 ? -EINVAL : 1;
    for (size_t i = 0; i < count; i++)
        json_decref(values[i]);
    yaml_document_delete(&document);
    return result;
}

int document_read_yaml(const char *text, json_t **documents, struct error *error)
{
    AUTO_JSON json_t *all = json_array();
    yaml_parser_t parser;
    int result;

    if (!yaml_parser_initialize(&parser))
        return error_set(error, -ENOMEM, "there is no memory to read YAML");
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, strlen(text));
    do
        result = read_document(&parser, all, error);
    while (result > 0);
    yaml_parser_delete(&parser);
    if (result == 0)
        *documents = TAKE_PTR(all);
    return result;
}
