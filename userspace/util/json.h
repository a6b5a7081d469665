/* Jansson, with scope-bound references. */
#pragma once

#include <jansson.h>

#include "util/cleanup.h"

#define AUTO_JSON CLEANUP(json_decrefp)

/* The string under `key`, or NULL when there is none. */
static inline const char *json_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}
