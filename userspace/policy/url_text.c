#include "policy/url_text.h"

#include <stdint.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/utf8.h"

static int hex_value(char c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : -1;
}

int url_escape_at(const char *text)
{
    if (*text != '%' || hex_value(text[1]) < 0 || hex_value(text[2]) < 0)
        return -1;
    return hex_value(text[1]) * 16 + hex_value(text[2]);
}

static int escape_within(const char *text, size_t length)
{
    return length >= URL_ESCAPE_LENGTH ? url_escape_at(text) : -1;
}

size_t url_decode(const char *text, size_t length, char *out)
{
    size_t count = 0;

    for (size_t i = 0; i < length; count++) {
        const int byte = escape_within(text + i, length - i);

        out[count] = (char)(byte < 0 ? text[i] : byte);
        i += byte < 0 ? 1 : URL_ESCAPE_LENGTH;
    }
    return count;
}

static bool is_alphanumeric(char c)
{
    return (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

size_t url_encode(const char *text, size_t length, const char *kept, char *out)
{
    static const char digits[] = "0123456789ABCDEF";
    size_t count = 0;

    for (size_t i = 0; i < length;) {
        const int escaped = escape_within(text + i, length - i);
        const uint8_t byte = (uint8_t)(escaped < 0 ? text[i] : escaped);

        if (escaped < 0 && (is_alphanumeric(text[i]) || strchr(kept, text[i]))) {
            out[count++] = text[i];
        } else {
            out[count++] = '%';
            out[count++] = digits[byte >> 4];
            out[count++] = digits[byte & 0xf];
        }
        i += escaped < 0 ? 1 : URL_ESCAPE_LENGTH;
    }
    out[count] = '\0';
    return count;
}

/* Latin, Greek and Cyrillic. towlower() would need a locale, and the relay can open no file. */
static uint32_t small_letter(uint32_t code)
{
    static const struct {
        uint16_t first, last, step, first_small;
    } capitals[] = {
        {0xc0, 0xd6, 1, 0xe0},     {0xd8, 0xde, 1, 0xf8},    {0x100, 0x12e, 2, 0x101},
        {0x130, 0x130, 1, 'i'},    {0x131, 0x131, 1, 'i'},   {0x132, 0x136, 2, 0x133},
        {0x139, 0x147, 2, 0x13a},  {0x14a, 0x176, 2, 0x14b}, {0x178, 0x178, 1, 0xff},
        {0x179, 0x17d, 2, 0x17a},  {0x17f, 0x17f, 1, 's'},   {0x386, 0x386, 1, 0x3ac},
        {0x388, 0x38a, 1, 0x3ad},  {0x38c, 0x38c, 1, 0x3cc}, {0x38e, 0x38f, 1, 0x3cd},
        {0x391, 0x3ab, 1, 0x3b1},  {0x3c2, 0x3c2, 1, 0x3c3}, {0x400, 0x40f, 1, 0x450},
        {0x410, 0x42f, 1, 0x430},  {0x48a, 0x4be, 2, 0x48b}, {0x212a, 0x212a, 1, 'k'},
        {0x212b, 0x212b, 1, 0xe5},
    };

    for (size_t i = 0; i < ARRAY_SIZE(capitals); i++)
        if (code >= capitals[i].first && code <= capitals[i].last &&
            (code - capitals[i].first) % capitals[i].step == 0)
            return code - capitals[i].first + capitals[i].first_small;
    return code;
}

/* Of a character that is not ASCII. Moves `out` on, and returns how many bytes it read. */
static size_t fold_character(const char *text, size_t length, char **out)
{
    char character[5] = "";
    uint32_t code = 0;

    memcpy(character, text, length < 4 ? length : 4);

    const size_t size = utf8_decode(character, &code);
    const uint32_t small = size ? small_letter(code) : code;

    if (small == code) {
        *out = mempcpy(*out, character, size ?: 1);
    } else if (small < 0x80) {
        *(*out)++ = (char)small;
    } else {
        *(*out)++ = (char)(0xc0 | small >> 6);
        *(*out)++ = (char)(0x80 | (small & 0x3f));
    }
    return size ?: 1;
}

size_t url_fold(char *text, size_t length)
{
    char *out = text;

    for (size_t i = 0; i < length;) {
        const char c = text[i];

        if ((uint8_t)c >= 0x80) {
            i += fold_character(text + i, length - i, &out);
        } else {
            *out++ = (char)(c >= 'A' && c <= 'Z' ? c | 0x20 : c == '+' ? ' ' : c);
            i++;
        }
    }
    return (size_t)(out - text);
}
