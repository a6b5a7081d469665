/* The lines of an HTTP/1 head or of trailers, and the fields that were found in them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "workers/relay/head.h"

/* The fields that the relay acts on. */
enum http1_name {
    HTTP1_OTHER,
    HTTP1_CONNECTION,
    HTTP1_CONTENT_LENGTH,
    HTTP1_EXPECT,
    HTTP1_HOST,
    HTTP1_HTTP2_SETTINGS,
    HTTP1_KEEP_ALIVE,
    HTTP1_LOCATION,
    HTTP1_LOOKALIKE, /* a length or a coding, to a server that takes '_' for '-' */
    HTTP1_SQUID_ERROR,
    HTTP1_TRANSFER_ENCODING,
    HTTP1_UPGRADE,
    HTTP1_NAMES,
};

/* Both texts end with a NUL, and have no other NUL and no line break. */
struct http1_field {
    const char *name, *value;
    uint32_t name_length, value_length;
    enum http1_name known;
};

/* A head, or trailers. The memory is kept from one message to the next. */
struct http1_section {
    char *text;
    size_t length, capacity;
    size_t line;  /* where the unfinished line begins */
    size_t taken; /* bytes of input, for the limit */

    struct http1_field *fields;
    size_t count, room;
    uint16_t counts[HTTP1_NAMES];
};

void http1_section_clear(struct http1_section *section);
void http1_section_free(struct http1_section *section);

/* The text may move. It ends with a NUL, and has room for one more byte. */
void http1_section_append(struct http1_section *section, const char *bytes, size_t size);

/* For a line whose own end has been taken off: drop the blanks at its end; end it with CRLF. */
void http1_section_trim_line(struct http1_section *section);
void http1_section_end_line(struct http1_section *section);

/* The field lies in the text, and gets its NULs there. */
void http1_section_add(struct http1_section *section, struct http1_field field);

/* It lasts until the section changes. */
struct head http1_section_head(const struct http1_section *section);

/* The value of the first such field, or NULL. */
const char *http1_section_find(const struct http1_section *section, enum http1_name name);

/* Of a value that is a list. */
struct http1_item {
    const char *text;
    size_t length;
};

bool http1_list_next(const char **list, struct http1_item *item);

/* Both ignore case. */
bool http1_item_is(struct http1_item item, const char *text);
bool http1_section_lists(const struct http1_section *section, enum http1_name name,
                         const char *text);
