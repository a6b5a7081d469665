/* A queue of bytes. It starts zeroed, and holds no memory while it is empty. */
#pragma once

#include <stddef.h>

struct buffer {
    char *memory;
    size_t start, end, capacity;
};

static inline size_t buffer_size(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

static inline const char *buffer_data(const struct buffer *buffer)
{
    return buffer->memory ? buffer->memory + buffer->start : "";
}

/* Room for `size` more bytes. Always follow it with buffer_commit(), if only of 0. */
char *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_commit(struct buffer *buffer, size_t size);

void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_consume(struct buffer *buffer, size_t size);
void buffer_clear(struct buffer *buffer);
