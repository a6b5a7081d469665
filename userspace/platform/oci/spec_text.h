/*
 * Changes to a runtime's JSON files that leave the rest of the text alone. Their limits and seccomp
 * masks are unsigned 64-bit numbers, which Jansson can neither read nor write exactly.
 */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"

#define SPEC_KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The caller frees both, also after a failure. */
int spec_text_read(const char *path, char **text, json_t **json, struct error *error);
int spec_text_write(const char *path, const char *text, struct error *error);

/* `path` is the keys that lead to a member, up to a NULL. Returns NULL if there is none. */
json_t *spec_text_get(const char *text, const char *const *path);

/* Replaces or adds the member, in a `*text` that it allocates anew. False if it has no parent. */
bool spec_text_set(char **text, const char *const *path, const json_t *value);
bool spec_text_set_strings(char **text, const char *const *path, const struct strings *strings);

/* The strings of an array, and the variables of a config's or an exec's `process`. */
struct strings spec_strings(const json_t *array);
struct strings oci_environment(const json_t *process);
