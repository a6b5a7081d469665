/*
 * Allocation that ends the process when memory runs out. That fails closed: the kernel goes on
 * enforcing without the daemon, and `run` takes its command down with it.
 */
#pragma once

#include <stddef.h>
#include <stdio.h>

#define RETURNS_NONNULL __attribute__((returns_nonnull, warn_unused_result))

void *xcalloc(size_t count, size_t size) RETURNS_NONNULL;
void *xreallocarray(void *memory, size_t count, size_t size) RETURNS_NONNULL;
char *xstrdup(const char *text) RETURNS_NONNULL;
char *xasprintf(const char *format, ...) RETURNS_NONNULL __attribute__((format(printf, 1, 2)));

/* A text that is printed to `out`. It must not move while it is open. */
struct text_stream {
    FILE *out;
    char *text;
    size_t size;
};

FILE *text_stream_open(struct text_stream *stream) RETURNS_NONNULL;
char *text_stream_close(struct text_stream *stream) RETURNS_NONNULL; /* the caller frees it */

/* Returns `array` with room for one more than `count`. The capacity is implied by the count. */
void *xgrow(void *array, size_t count, size_t size) RETURNS_NONNULL;

/* Appends to an array that starts as NULL and has only ever grown this way. */
#define APPEND(array, count, ...)                                                                  \
    do {                                                                                           \
        (array) = xgrow((array), (count), sizeof(__typeof__(*(array))));                           \
        (array)[(count)] = (__VA_ARGS__);                                                          \
        (count)++;                                                                                 \
    } while (0)
