/* Making bytes that a workload chose safe for JSON or a terminal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/json.h"

/* Decodes one character and moves past it. A byte that is not UTF-8 reads as U+FFFD. */
uint32_t text_next_character(const char **text);

bool text_is_utf8(const char *text);

/* A JSON string, in which U+FFFD stands for each byte that is not UTF-8. */
json_t *text_to_json(const char *text);

/* At most `limit` bytes of it, in whole characters, and then "..." if it has more. */
char *text_shorten(const char *text, size_t limit);

/* Printable ASCII, with every other byte as \xNN. NULL reads as empty. The caller frees it. */
char *text_escape(const char *text);
