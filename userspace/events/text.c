#include "events/text.h"

#include <string.h>

#include "base/alloc.h"

#define REPLACEMENT 0xfffd
#define REPLACEMENT_UTF8 "\xef\xbf\xbd"

/* The length of the well-formed sequence at `text`, or 0 if there is none. */
static size_t decode(const char *text, uint32_t *character)
{
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;

    *character = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;

    const size_t length = 2 + (size_t)(bytes[0] >= 0xe0) + (size_t)(bytes[0] >= 0xf0);
    uint32_t value = bytes[0] & (0x7fU >> length);

    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3f);
    }
    if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *character = value;
    return length;
}

uint32_t text_next_character(const char **text)
{
    uint32_t character;
    const size_t length = decode(*text, &character);

    *text += length ? length : 1;
    return length ? character : REPLACEMENT;
}

bool text_is_utf8(const char *text)
{
    uint32_t character;

    while (*text) {
        const size_t length = decode(text, &character);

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
