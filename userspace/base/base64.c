#include "base/base64.h"

#include <stdint.h>
#include <string.h>

#include "base/alloc.h"

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

char *base64_encode(const void *data, size_t size)
{
    const uint8_t *bytes = data;
    const size_t length = (size + 2) / 3 * 4;
    char *text = memset(xcalloc(length + 1, 1), '=', length);

    for (size_t bit = 0; bit < 8 * size; bit += 6) {
        const size_t at = bit / 8;
        const unsigned pair = (unsigned)bytes[at] << 8 | (at + 1 < size ? bytes[at + 1] : 0);

        text[bit / 6] = digits[pair >> (10 - bit % 8) & 63];
    }
    return text;
}

void *base64_decode(const char *text, size_t length, size_t *size)
{
    uint8_t *bytes = xcalloc(length + 1, 1);
    uint32_t held = 0, bits = 0;

    *size = 0;
    for (size_t i = 0; i < length; i++) {
        const char *digit = memchr(digits, text[i], sizeof(digits) - 1);

        if (!digit)
            continue;
        held = (held & 0xff) << 6 | (uint32_t)(digit - digits);
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            bytes[(*size)++] = (uint8_t)(held >> bits);
        }
    }
    return bytes;
}
