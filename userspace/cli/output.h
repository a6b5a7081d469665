/* Printing results on standard output. */
#pragma once

#include "base/json.h"

/* One line. Returns EXIT_DONE. */
int output_json(const json_t *value);

/* From now on output_error() prints. For a command line that has --json. */
void output_errors_as_json(void);

/* A failure as the API would give it, for a negative errno. */
json_t *output_describe_error(int code, const char *message);

/* Prints that. The caller prints it for people too. */
void output_error(int code, const char *message);

/* Where `item` has another user's "member_uid", makes the sandbox's name under `key` NAME@USER. */
void output_qualify(json_t *item, const char *key);

/* The sandbox's name under `key`, then any other of its container's, escaped. The caller frees it.
 */
char *output_title(const json_t *item, const char *key);

/* "" or "s", to follow a noun. */
const char *output_plural(long long count);

/*
 * Aligned columns, from an array of rows that are arrays of strings and integers. Every byte that
 * is not printable ASCII is escaped.
 */
void output_table(const json_t *rows, const char *indent);
