/* Jansson, with scope-bound references. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <string.h>

#include "base/cleanup.h"

#define AUTO_JSON CLEANUP(json_decrefp)

/* Left to itself, Jansson drops a value that it has no memory for, which may be a denial. */
void json_abort_without_memory(void);

/* The string under `key`, or NULL when there is none. */
static inline const char *json_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static inline bool json_has_text(const json_t *object, const char *key, const char *value)
{
    const char *text = json_text(object, key);

    return text && strcmp(text, value) == 0;
}

/* The integer under `key`, or 0 when there is none. */
static inline json_int_t json_number_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}
