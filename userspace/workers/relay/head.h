/* The header fields of a message in any version of HTTP, and changes to them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Both texts end with a NUL. Only in an HTTP/2 reply can they have another inside. */
struct head_field {
    const char *name, *value;
    size_t name_length, value_length;
};

/* A view. Names come in any case, and HTTP/2's pseudo-fields are among them. */
struct head {
    const void *fields;
    size_t count;
    struct head_field (*at)(const void *fields, size_t index);
};

static inline struct head_field head_at(const struct head *head, size_t index)
{
    return head->at(head->fields, index);
}

/* These take a name in lower case. */
bool head_field_is(struct head_field field, const char *name);
const char *head_find(const struct head *head, const char *name); /* the first one's value */
size_t head_count(const struct head *head, const char *name);

/* Whether it has one Content-Type, and that is `type`, with any parameters. */
bool head_has_type(const struct head *head, const char *type);

/* Starts zeroed, and owns its values. */
struct head_edits {
    struct head_edit {
        size_t index;     /* of the field that it replaces, unless it has a name */
        const char *name; /* static: of a field to add at the end */
        char *value;      /* NULL drops the field */
        bool is_secret;
    } * all;
    size_t count;
};

/* Each takes `value`. Of two for one field, the later holds. */
void head_edits_replace(struct head_edits *edits, size_t index, char *value, bool is_secret);
void head_edits_add(struct head_edits *edits, const char *name, char *value);
void head_edits_drop(struct head_edits *edits, const struct head *head, const char *name);

/* The edit of that field, or NULL. `edits` may be NULL. */
const struct head_edit *head_edits_find(const struct head_edits *edits, size_t index);
void head_edits_clear(struct head_edits *edits);
