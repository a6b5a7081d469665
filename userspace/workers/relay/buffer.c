#include "workers/relay/buffer.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

/* Holds a whole read on top of a backlog, and is below the size at which malloc() calls mmap(). */
#define BLOCK_BYTES ((size_t)112 * 1024)
#define SPARE_BLOCKS 8

static char *spares[SPARE_BLOCKS];
static size_t spare_count;

void buffer_clear(struct buffer *buffer)
{
    if (buffer->capacity == BLOCK_BYTES && spare_count < SPARE_BLOCKS)
        spares[spare_count++] = buffer->memory;
    else
        free(buffer->memory);
    *buffer = (struct buffer){0};
}

char *buffer_reserve(struct buffer *buffer, size_t size)
{
    if (!buffer->memory) {
        buffer->memory = spare_count ? spares[--spare_count] : xreallocarray(NULL, BLOCK_BYTES, 1);
        buffer->capacity = BLOCK_BYTES;
    }
    if (buffer->capacity - buffer->end < size && buffer->start) {
        memmove(buffer->memory, buffer_data(buffer), buffer_size(buffer));
        buffer->end -= buffer->start;
        buffer->start = 0;
    }
    if (buffer->capacity - buffer->end < size) {
        buffer->capacity = buffer->end + size + buffer->capacity / 2;
        buffer->memory = xreallocarray(buffer->memory, buffer->capacity, 1);
    }
    return buffer->memory + buffer->end;
}

void buffer_commit(struct buffer *buffer, size_t size)
{
    buffer->end += size;
    if (!buffer_size(buffer))
        buffer_clear(buffer);
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    if (!size)
        return;
    memcpy(buffer_reserve(buffer, size), data, size);
    buffer->end += size;
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    buffer->start += size;
    if (!buffer_size(buffer))
        buffer_clear(buffer);
}
