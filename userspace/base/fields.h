/*
 * A struct's members as a table, from which it is read as JSON, written, copied and freed. A member
 * that is zero or empty is absent from the JSON, and the other way round.
 */
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"

#define FIELDS_MAX_LABELS 64

struct field_type {
    const char *description; /* of a good value, to follow "must be" */
    /* Returns 0 or -EINVAL, and may leave the message to the caller. */
    int (*read)(const json_t *json, void *member, struct error *error);
    json_t *(*write)(const void *member);
    /* Both NULL for plain bytes. `own` replaces what the member borrows with a copy. */
    void (*own)(void *member);
    void (*clear)(void *member);
};

extern const struct field_type field_text;    /* char * */
extern const struct field_type field_flag;    /* bool */
extern const struct field_type field_count;   /* uint32_t */
extern const struct field_type field_bits;    /* uint64_t, of which JSON may show a negative */
extern const struct field_type field_strings; /* struct strings */
extern const struct field_type field_labels;  /* struct labels */
extern const struct field_type field_struct;  /* one that `fields` describes */
extern const struct field_type field_list;    /* struct { ITEM *items; size_t count; } of those */

/* A table ends with a row of zeros. */
struct field {
    const char *key; /* NULL for a field_struct whose members stand among its parent's */
    const struct field_type *type;
    size_t offset;
    bool is_required, is_always_written;
    const struct field *fields;
    size_t item_size;
};

#define FIELD(key_, type_, owner, member, ...)                                                     \
    {                                                                                              \
        .key = (key_), .type = &(type_), .offset = offsetof(owner, member), __VA_ARGS__            \
    }

/*
 * Fills a zeroed struct, which the caller clears whatever the result. Returns 0 or -EINVAL. Members
 * that the table lacks are ignored, unless fields_check_known() is asked too.
 */
int fields_read(const struct field *fields, const json_t *json, void *object, struct error *error);
int fields_check_known(const struct field *fields, const json_t *json, struct error *error);

/* NULL if a text is not UTF-8. */
json_t *fields_write(const struct field *fields, const void *object);

/* Makes a struct that was copied bytewise own all that it points to. */
void fields_own(const struct field *fields, void *object);
void fields_clear(const struct field *fields, void *object);
