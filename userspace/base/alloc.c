#include "base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *checked(void *memory)
{
    if (!memory) {
        fputs("egressctl: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *xcalloc(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size));
}

void *xreallocarray(void *memory, size_t count, size_t size)
{
    return checked(reallocarray(memory, count ? count : 1, size));
}

char *xstrdup(const char *text)
{
    return checked(strdup(text));
}

char *xasprintf(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;

    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text);
}

FILE *text_stream_open(struct text_stream *stream)
{
    stream->out = checked(open_memstream(&stream->text, &stream->size));
    return stream->out;
}

char *text_stream_close(struct text_stream *stream)
{
    return checked(fclose(stream->out) == 0 ? stream->text : NULL);
}

void *xgrow(void *array, size_t count, size_t size)
{
    if (array && (count & (count - 1)))
        return array;
    return xreallocarray(array, count * 2, size);
}
