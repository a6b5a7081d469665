/* Any bytes as UTF-8 text that JSON can carry, and back. */
#pragma once

#include <stddef.h>

/*
 * Writes \xNN for a NUL, for a byte that is not UTF-8, and for a backslash before an x. So nearly
 * all text stays as it is. A NUL must follow the bytes. The caller frees the result.
 */
char *escape_bytes(const char *bytes, size_t size);

/* Undoes that in place, and returns the size. A NUL follows. */
size_t escape_undo(char *text);
