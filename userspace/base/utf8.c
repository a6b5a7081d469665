#include "base/utf8.h"

#include <iconv.h>
#include <string.h>

#define LAST_CODE 0x10ffff

size_t utf8_decode(const char *text, uint32_t *code)
{
    *code = (unsigned char)*text;
    if (*code < 0x80)
        return 1;

    /* Built into the C library, and so needs no locale. It stops when its one character is out. */
    iconv_t converter = iconv_open("WCHAR_T", "UTF-8");
    char *in = (char *)text, *out = (char *)code;
    size_t unread = strnlen(text, 4), room = sizeof(*code);

    if ((intptr_t)converter == -1)
        return 0;
    iconv(converter, &in, &unread, &out, &room);
    iconv_close(converter);
    return *code <= LAST_CODE ? (size_t)(in - text) : 0;
}
