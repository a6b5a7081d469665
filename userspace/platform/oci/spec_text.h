/*
 * Changes to a runtime's JSON files that leave the rest of the text alone. Their limits and seccomp
 * masks are unsigned 64-bit numbers, which Jansson can neither read nor write exactly.
 */
#pragma once

#include "base/json.h"

/* `path` is the keys that lead to a member, up to a NULL. Returns NULL if there is none. */
json_t *spec_text_get(const char *text, const char *const *path);

/* Replaces or adds the member, in a `*text` that it allocates anew. False if it has no parent. */
bool spec_text_set(char **text, const char *const *path, const json_t *value);
