/* Lists of strings, and of KEY=VALUE pairs. Both start zeroed, and own what they hold. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct strings {
    char **items;
    size_t count;
};

void strings_add(struct strings *strings, const char *text);
void strings_addf(struct strings *strings, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
struct strings strings_copy(const struct strings *strings);
void strings_clear(struct strings *strings);

struct labels {
    struct label {
        char *key, *value;
    } * items;
    size_t count;
};

/* Replaces the value of a key that is there already. */
void labels_set(struct labels *labels, const char *key, const char *value);
/* NULL if there is no such key. */
const char *labels_get(const struct labels *labels, const char *key);
struct labels labels_copy(const struct labels *labels);
void labels_clear(struct labels *labels);

/* Frees `*place`, and puts a copy of `text` there. `text` may be NULL. */
void string_set(char **place, const char *text);
/* Either may be NULL. */
bool string_equal(const char *a, const char *b);

/* Whether `word` is a container's id, in the engines' short form or a longer one. `id` may be NULL.
 */
bool string_abbreviates_id(const char *word, const char *id);
