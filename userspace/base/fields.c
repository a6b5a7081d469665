#include "base/fields.h"

#include <stdint.h>

#include "base/alloc.h"

#define MEMBER(object, field) ((void *)((char *)(object) + (field)->offset))

/* The functions below walk these two themselves. */
const struct field_type field_struct = {.description = "an object"};
const struct field_type field_list = {.description = "an array of objects"};

struct __attribute__((may_alias)) list {
    char *items;
    size_t count;
};

static void *item_at(const struct field *field, const struct list *list, size_t index)
{
    return list->items + index * field->item_size;
}

static void *add_item(const struct field *field, struct list *list)
{
    list->items = xgrow(list->items, list->count, field->item_size);
    return memset(item_at(field, list, list->count++), 0, field->item_size);
}

/* NOLINTBEGIN(misc-no-recursion): as deep as the tables nest, whatever the input. */
static int read_member(const struct field *field, const json_t *json, void *member,
                       struct error *error)
{
    const json_t *item;
    size_t index;

    if (field->type->read)
        return field->type->read(json, member, error);
    if (field->type == &field_struct)
        return json_is_object(json) ? fields_read(field->fields, json, member, error) : -EINVAL;
    json_array_foreach(json, index, item)
        if (fields_read(field->fields, item, add_item(field, member), error) < 0)
            return -EINVAL;
    return json_is_array(json) ? 0 : -EINVAL;
}

int fields_read(const struct field *fields, const json_t *json, void *object, struct error *error)
{
    if (!json_is_object(json))
        return error_set(error, -EINVAL, "expected a JSON object");
    for (const struct field *field = fields; field->type; field++) {
        const json_t *value = field->key ? json_object_get(json, field->key) : json;

        *error->text = '\0';
        if (!value && field->is_required)
            return error_set(error, -EINVAL, "'%s' is missing", field->key);
        if (!value || read_member(field, value, MEMBER(object, field), error) == 0)
            continue;
        return *error->text ? -EINVAL
                            : error_set(error, -EINVAL, "'%s' must be %s", field->key,
                                        field->type->description);
    }
    return 0;
}

static const struct field *find(const struct field *fields, const char *key)
{
    for (const struct field *field = fields; field->type; field++) {
        const struct field *found = field->key ? field : find(field->fields, key);

        if (found && strcmp(found->key, key) == 0)
            return found;
    }
    return NULL;
}

int fields_check_known(const struct field *fields, const json_t *json, struct error *error)
{
    const char *key;
    json_t *value, *item;
    size_t index;

    json_object_foreach((json_t *)json, key, value) {
        const struct field *field = find(fields, key);

        if (!field)
            return error_set(error, -EINVAL, "there is no member '%.40s'", key);
        if (!field->fields)
            continue;
        if (fields_check_known(field->fields, value, error) < 0)
            return -EINVAL;
        json_array_foreach(value, index, item)
            if (fields_check_known(field->fields, item, error) < 0)
                return -EINVAL;
    }
    return 0;
}

static bool is_empty(const json_t *json)
{
    return json_is_null(json) || json_is_false(json) ||
           (json_is_integer(json) && !json_integer_value(json)) ||
           (json_is_array(json) && !json_array_size(json)) ||
           (json_is_object(json) && !json_object_size(json));
}

static json_t *write_member(const struct field *field, const void *member)
{
    const struct list *list = member;

    if (field->type != &field_list)
        return field->fields ? fields_write(field->fields, member) : field->type->write(member);

    AUTO_JSON json_t *json = json_array();
    for (size_t i = 0; i < list->count; i++)
        if (json_array_append_new(json, fields_write(field->fields, item_at(field, list, i))) < 0)
            return NULL;
    return TAKE_PTR(json);
}

json_t *fields_write(const struct field *fields, const void *object)
{
    AUTO_JSON json_t *json = json_object();

    for (const struct field *field = fields; field->type; field++) {
        AUTO_JSON json_t *value = write_member(field, MEMBER(object, field));

        if (!value)
            return NULL;
        if (!field->key)
            json_object_update(json, value);
        else if (field->is_required || field->is_always_written || !is_empty(value))
            json_object_set(json, field->key, value);
    }
    return TAKE_PTR(json);
}

void fields_own(const struct field *fields, void *object)
{
    for (const struct field *field = fields; field->type; field++) {
        void *member = MEMBER(object, field);

        if (field->type == &field_list) {
            const struct list borrowed = TAKE(*(struct list *)member, (struct list){0});

            for (size_t i = 0; i < borrowed.count; i++)
                fields_own(field->fields, memcpy(add_item(field, member),
                                                 item_at(field, &borrowed, i), field->item_size));
        } else if (field->fields) {
            fields_own(field->fields, member);
        } else if (field->type->own) {
            field->type->own(member);
        }
    }
}

void fields_clear(const struct field *fields, void *object)
{
    for (const struct field *field = fields; field->type; field++) {
        void *member = MEMBER(object, field);

        if (field->type == &field_list) {
            const struct list list = TAKE(*(struct list *)member, (struct list){0});

            for (size_t i = 0; i < list.count; i++)
                fields_clear(field->fields, item_at(field, &list, i));
            free(list.items);
        } else if (field->fields) {
            fields_clear(field->fields, member);
        } else if (field->type->clear) {
            field->type->clear(member);
        }
    }
}
/* NOLINTEND(misc-no-recursion) */

static int read_text(const json_t *json, void *member, struct error *error)
{
    (void)error;
    string_set(member, json_string_value(json));
    return json_is_string(json) ? 0 : -EINVAL;
}

static json_t *write_text(const void *member)
{
    const char *text = *(char *const *)member;

    return text ? json_string(text) : json_null();
}

static void own_text(void *member)
{
    char **text = member;

    *text = *text ? xstrdup(*text) : NULL;
}

static void clear_text(void *member)
{
    string_set(member, NULL);
}

const struct field_type field_text = {"a string", read_text, write_text, own_text, clear_text};

static int read_flag(const json_t *json, void *member, struct error *error)
{
    (void)error;
    *(bool *)member = json_is_true(json);
    return json_is_boolean(json) ? 0 : -EINVAL;
}

static json_t *write_flag(const void *member)
{
    return json_boolean(*(const bool *)member);
}

const struct field_type field_flag = {"true or false", read_flag, write_flag, NULL, NULL};

static int read_count(const json_t *json, void *member, struct error *error)
{
    (void)error;
    *(uint32_t *)member = (uint32_t)json_integer_value(json);
    return json_is_integer(json) && json_integer_value(json) == *(uint32_t *)member ? 0 : -EINVAL;
}

static json_t *write_count(const void *member)
{
    return json_integer(*(const uint32_t *)member);
}

const struct field_type field_count = {"a whole number from 0 to 4294967295", read_count,
                                       write_count, NULL, NULL};

static int read_bits(const json_t *json, void *member, struct error *error)
{
    (void)error;
    *(uint64_t *)member = (uint64_t)json_integer_value(json);
    return json_is_integer(json) ? 0 : -EINVAL;
}

static json_t *write_bits(const void *member)
{
    return json_integer((json_int_t) * (const uint64_t *)member);
}

const struct field_type field_bits = {"a whole number", read_bits, write_bits, NULL, NULL};

static int read_strings(const json_t *json, void *member, struct error *error)
{
    const json_t *item;
    size_t index;

    (void)error;
    json_array_foreach(json, index, item) {
        if (!json_is_string(item))
            return -EINVAL;
        strings_add(member, json_string_value(item));
    }
    return json_is_array(json) ? 0 : -EINVAL;
}

static json_t *write_strings(const void *member)
{
    const struct strings *strings = member;
    AUTO_JSON json_t *json = json_array();

    for (size_t i = 0; i < strings->count; i++)
        if (json_array_append_new(json, json_string(strings->items[i])) < 0)
            return NULL;
    return TAKE_PTR(json);
}

static void own_strings(void *member)
{
    *(struct strings *)member = strings_copy(member);
}

static void clear_strings(void *member)
{
    strings_clear(member);
}

const struct field_type field_strings = {"an array of strings", read_strings, write_strings,
                                         own_strings, clear_strings};

static int read_labels(const json_t *json, void *member, struct error *error)
{
    const char *key;
    json_t *value;

    if (json_object_size(json) > FIELDS_MAX_LABELS)
        return error_set(error, -EINVAL, "a sandbox has up to %d labels", FIELDS_MAX_LABELS);
    json_object_foreach((json_t *)json, key, value) {
        if (!*key || !json_is_string(value))
            return -EINVAL;
        labels_set(member, key, json_string_value(value));
    }
    return json_is_object(json) ? 0 : -EINVAL;
}

static json_t *write_labels(const void *member)
{
    const struct labels *labels = member;
    AUTO_JSON json_t *json = json_object();

    for (size_t i = 0; i < labels->count; i++)
        if (json_object_set_new(json, labels->items[i].key, json_string(labels->items[i].value)))
            return NULL;
    return TAKE_PTR(json);
}

static void own_labels(void *member)
{
    *(struct labels *)member = labels_copy(member);
}

static void clear_labels(void *member)
{
    labels_clear(member);
}

const struct field_type field_labels = {"an object of strings, with no empty key", read_labels,
                                        write_labels, own_labels, clear_labels};
