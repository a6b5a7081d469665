#include "base/escape.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"

#define ESCAPE_LENGTH (sizeof("\\xNN") - 1)

char *escape_bytes(const char *bytes, size_t size)
{
    char *const text = xcalloc(size + 1, ESCAPE_LENGTH), *out = text;

    for (const char *const end = bytes + size; bytes < end;) {
        uint32_t code;
        const size_t length =
            *bytes && strncmp(bytes, "\\x", 2) != 0 ? utf8_decode(bytes, &code) : 0;

        if (length)
            out = mempcpy(out, bytes, length);
        else
            out += snprintf(out, ESCAPE_LENGTH + 1, "\\x%02x", (unsigned char)*bytes);
        bytes += length ?: 1;
    }
    return text;
}

size_t escape_undo(char *text)
{
    char *out = text;

    for (const char *in = text; *in;) {
        if (strncmp(in, "\\x", 2) == 0 && isxdigit((unsigned char)in[2]) &&
            isxdigit((unsigned char)in[3])) {
            *out++ = (char)strtoul((char[]){in[2], in[3], '\0'}, NULL, 16);
            in += ESCAPE_LENGTH;
        } else {
            *out++ = *in++;
        }
    }
    *out = '\0';
    return (size_t)(out - text);
}
