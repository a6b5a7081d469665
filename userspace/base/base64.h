/* Base64 with padding, for programs that are not linked with OpenSSL. The caller frees results. */
#pragma once

#include <stddef.h>

char *base64_encode(const void *data, size_t size);

/* Skips what is no digit, such as line breaks. Adds a NUL, which `size` does not count. */
void *base64_decode(const char *text, size_t length, size_t *size);
