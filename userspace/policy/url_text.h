/* The characters of a URL: its percent-escapes and its letter case. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define URL_ESCAPE_LENGTH 3

/* The byte that an escape at `text` stands for, or -1 if none is there. */
int url_escape_at(const char *text);

/* Decodes each escape once. `out` has room for `length` bytes. Returns how many it got. */
size_t url_decode(const char *text, size_t length, char *out);

/*
 * One spelling for what clients spell in several ways: escapes are in capitals, and all but
 * letters, digits and the characters in `kept` is escaped. `out` has room for three times `length`,
 * and a NUL.
 */
size_t url_encode(const char *text, size_t length, const char *kept, char *out);

/* For `kept`: what no client escapes by itself. */
#define URL_PUNCTUATION "/-._~!$&()*+,;=:@?#[]%\\"

/*
 * In place, makes decoded texts equal that a lenient server takes for the same: by letter case, and
 * a + for a space. Returns the new length, which is no greater.
 */
size_t url_fold(char *text, size_t length);
