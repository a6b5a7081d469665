#pragma once

#include <stddef.h>
#include <stdint.h>

/* The length of the UTF-8 character that starts the string, or 0 if it is not valid. Sets `code`.
 */
size_t utf8_decode(const char *text, uint32_t *code);
