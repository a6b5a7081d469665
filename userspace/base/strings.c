#include "base/strings.h"

#include <stdarg.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"

void strings_add(struct strings *strings, const char *text)
{
    APPEND(strings->items, strings->count, xstrdup(text));
}

void strings_addf(struct strings *strings, const char *format, ...)
{
    struct text_stream stream;
    va_list arguments;

    va_start(arguments, format);
    vfprintf(text_stream_open(&stream), format, arguments);
    va_end(arguments);
    APPEND(strings->items, strings->count, text_stream_close(&stream));
}

struct strings strings_copy(const struct strings *strings)
{
    struct strings copy = {0};

    for (size_t i = 0; i < strings->count; i++)
        strings_add(&copy, strings->items[i]);
    return copy;
}

void strings_clear(struct strings *strings)
{
    for (size_t i = 0; i < strings->count; i++)
        free(strings->items[i]);
    free(strings->items);
    *strings = (struct strings){0};
}

static struct label *find(const struct labels *labels, const char *key)
{
    for (size_t i = 0; i < labels->count; i++)
        if (strcmp(labels->items[i].key, key) == 0)
            return &labels->items[i];
    return NULL;
}

void labels_set(struct labels *labels, const char *key, const char *value)
{
    struct label *known = find(labels, key);

    if (known)
        string_set(&known->value, value);
    else
        APPEND(labels->items, labels->count, (struct label){xstrdup(key), xstrdup(value)});
}

const char *labels_get(const struct labels *labels, const char *key)
{
    const struct label *label = find(labels, key);

    return label ? label->value : NULL;
}

struct labels labels_copy(const struct labels *labels)
{
    struct labels copy = {0};

    for (size_t i = 0; i < labels->count; i++)
        labels_set(&copy, labels->items[i].key, labels->items[i].value);
    return copy;
}

void labels_clear(struct labels *labels)
{
    for (size_t i = 0; i < labels->count; i++) {
        free(labels->items[i].key);
        free(labels->items[i].value);
    }
    free(labels->items);
    *labels = (struct labels){0};
}

void string_set(char **place, const char *text)
{
    free(TAKE(*place, text ? xstrdup(text) : NULL));
}

bool string_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool string_abbreviates_id(const char *word, const char *id)
{
    const size_t short_form = 12, length = strlen(word);

    return id && length >= short_form && strspn(word, "0123456789abcdef") == length &&
           strncmp(word, id, length) == 0;
}
