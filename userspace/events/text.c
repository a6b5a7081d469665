#include "events/text.h"

#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"

#define REPLACEMENT 0xfffd
#define REPLACEMENT_UTF8 "\xef\xbf\xbd"

uint32_t text_next_character(const char **text)
{
    uint32_t character;
    const size_t length = utf8_decode(*text, &character);

    *text += length ? length : 1;
    return length ? character : REPLACEMENT;
}

bool text_is_utf8(const char *text)
{
    uint32_t character;

    while (*text) {
        const size_t length = utf8_decode(text, &character);

        if (!length)
            return false;
        text += length;
    }
    return true;
}

json_t *text_to_json(const char *text)
{
    AUTO_FREE char *valid = xcalloc(strlen(text) + 1, strlen(REPLACEMENT_UTF8));

    for (char *out = valid; *text;) {
        const char *start = text;

        if (text_next_character(&text) == REPLACEMENT)
            out = stpcpy(out, REPLACEMENT_UTF8);
        else
            out = mempcpy(out, start, (size_t)(text - start));
    }
    return json_string(valid);
}

char *text_shorten(const char *text, size_t limit)
{
    if (strnlen(text, limit + 1) <= limit)
        return xstrdup(text);
    while (limit > 0 && (text[limit] & 0xc0) == 0x80)
        limit--;
    return xasprintf("%.*s...", (int)limit, text);
}

char *text_escape(const char *text)
{
    if (!text)
        return xstrdup("");

    char *escaped = xcalloc(strlen(text) + 1, strlen("\\xNN"));

    for (char *out = escaped; *text; text++) {
        if (*text >= ' ' && *text <= '~')
            *out++ = *text;
        else
            out += snprintf(out, sizeof("\\xNN"), "\\x%02x", (unsigned char)*text);
    }
    return escaped;
}
