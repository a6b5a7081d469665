#include "workers/relay/head.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"

bool head_field_is(struct head_field field, const char *name)
{
    return field.name_length == strlen(name) && strcasecmp(field.name, name) == 0;
}

const char *head_find(const struct head *head, const char *name)
{
    for (size_t i = 0; i < head->count; i++) {
        const struct head_field field = head_at(head, i);

        if (head_field_is(field, name))
            return field.value;
    }
    return NULL;
}

size_t head_count(const struct head *head, const char *name)
{
    size_t count = 0;

    for (size_t i = 0; i < head->count; i++)
        count += head_field_is(head_at(head, i), name);
    return count;
}

bool head_has_type(const struct head *head, const char *type)
{
    const char *value = head_find(head, "content-type");
    const size_t length = strlen(type);

    if (!value || head_count(head, "content-type") > 1 || strncasecmp(value, type, length) != 0)
        return false;
    value += length + strspn(value + length, " \t");
    return !*value || *value == ';';
}

static void free_value(struct head_edit *edit)
{
    if (edit->is_secret && edit->value)
        explicit_bzero(edit->value, strlen(edit->value));
    free(edit->value);
}

const struct head_edit *head_edits_find(const struct head_edits *edits, size_t index)
{
    for (size_t i = 0; edits && i < edits->count; i++)
        if (!edits->all[i].name && edits->all[i].index == index)
            return &edits->all[i];
    return NULL;
}

/* NOLINTBEGIN(readability-non-const-parameter): the value is taken. */
void head_edits_replace(struct head_edits *edits, size_t index, char *value, bool is_secret)
{
    const struct head_edit edit = {.index = index, .value = value, .is_secret = is_secret};
    const struct head_edit *earlier = head_edits_find(edits, index);

    if (earlier) {
        free_value(&edits->all[earlier - edits->all]);
        edits->all[earlier - edits->all] = edit;
    } else {
        APPEND(edits->all, edits->count, edit);
    }
}

void head_edits_add(struct head_edits *edits, const char *name, char *value)
{
    APPEND(edits->all, edits->count, (struct head_edit){.name = name, .value = value});
}
/* NOLINTEND(readability-non-const-parameter) */

void head_edits_drop(struct head_edits *edits, const struct head *head, const char *name)
{
    for (size_t i = 0; i < head->count; i++)
        if (head_field_is(head_at(head, i), name))
            head_edits_replace(edits, i, NULL, false);
}

void head_edits_clear(struct head_edits *edits)
{
    for (size_t i = 0; i < edits->count; i++)
        free_value(&edits->all[i]);
    free(edits->all);
    *edits = (struct head_edits){0};
}
