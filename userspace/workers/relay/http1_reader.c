/*
 * llhttp gets whole lines that end in CRLF. That lets a bare LF through where every server takes
 * it, and keeps from llhttp 8 what it reads wrongly: a bare CR and a folded line.
 */
#include "workers/relay/http1_reader.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "workers/relay/fields.h"

#define METHOD_MAX 32
#define CHUNK_LINE_MAX 4096
#define EARLY_CHECK_BYTES 256 /* of an unfinished request line */

#define TOKEN_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~"

/* What a step returns when there is nothing to tell the caller yet. */
#define GO_ON ((enum http1_part)(HTTP1_BAD + 1))

static int on_word(llhttp_t *parser, const char *at, size_t length)
{
    struct http1_reader *reader = parser->data;

    (void)at;
    reader->word_length += length;
    return 0;
}

static int on_name(llhttp_t *parser, const char *at, size_t length)
{
    struct http1_reader *reader = parser->data;

    reader->field = (struct http1_field){.name = at, .name_length = length, .value = ""};
    return 0;
}

/* An empty value is reported only with the next line. */
static int on_value(llhttp_t *parser, const char *at, size_t length)
{
    struct http1_reader *reader = parser->data;

    if (length) {
        reader->field.value = at;
        reader->field.value_length = length;
    }
    return 0;
}

static int on_head(llhttp_t *parser)
{
    (void)parser;
    return HPE_PAUSED;
}

static const llhttp_settings_t settings = {
    .on_url = on_word,
    .on_status = on_word,
    .on_header_field = on_name,
    .on_header_value = on_value,
    .on_headers_complete = on_head,
};

static void begin_parser(struct http1_reader *reader, llhttp_type_t type)
{
    llhttp_init(&reader->parser, type, &settings);
    reader->parser.data = reader;
    reader->word_length = 0;

    /* Any HTTP/1.x, and control characters in values. NUL and CR never get this far. */
    reader->parser.lenient_flags = LENIENT_VERSION | LENIENT_HEADERS;
    llhttp_set_lenient_chunked_length(&reader->parser, type == HTTP_RESPONSE);
}

static bool is_request(const struct http1_reader *reader)
{
    return reader->parser.type == HTTP_REQUEST;
}

static bool feed(struct http1_reader *reader, const char *bytes, size_t size)
{
    const llhttp_errno_t result = llhttp_execute(&reader->parser, bytes, size);

    return result == HPE_OK || result == HPE_PAUSED || result == HPE_PAUSED_UPGRADE;
}

static enum http1_part refuse(struct http1_reader *reader, unsigned status, const char *why)
{
    reader->status = status;
    reader->why = why;
    return HTTP1_BAD;
}

static enum http1_part refuse_as_llhttp(struct http1_reader *reader)
{
    return refuse(reader, 400, llhttp_get_error_reason(&reader->parser));
}

/* llhttp knows only some methods, and no UTF-8 in a path, so it gets stand-ins for those. */
static bool feed_request_line(struct http1_reader *reader, const char *line, size_t length)
{
    const size_t method = strspn(line, TOKEN_BYTES);
    const char *stand_in = strncmp(line, "CONNECT ", method + 1) == 0 ? "CONNECT" : "GET";
    size_t fed = method;

    if (!method || method > METHOD_MAX || !feed(reader, stand_in, strlen(stand_in)))
        return false;
    for (size_t i = method; i < length; i++) {
        if ((unsigned char)line[i] < 0x7f)
            continue;
        if (!feed(reader, line + fed, i - fed) || !feed(reader, "~", 1))
            return false;
        fed = i + 1;
    }
    reader->word = method + strspn(line + method, " ");
    return feed(reader, line + fed, length - fed);
}

static enum http1_part refuse_request_line(struct http1_reader *reader)
{
    const struct http1_section *head = &reader->head;

    reader->is_foreign = !memmem(head->text, head->length, " HTTP/1.", strlen(" HTTP/1."));
    return refuse(reader, 400,
                  reader->is_foreign ? "this is not an HTTP/1 request"
                                     : "the request line has a bad method, target or version");
}

/* So that another protocol, which may never send a line break, is told at once. */
static enum http1_part check_unfinished_line(struct http1_reader *reader)
{
    const struct http1_section *head = &reader->head;

    if (!is_request(reader) || head->length > EARLY_CHECK_BYTES || head->text[0] == '\r')
        return GO_ON;

    const bool may_be_request = feed_request_line(reader, head->text, head->length);

    begin_parser(reader, HTTP_REQUEST);
    return may_be_request ? GO_ON : refuse_request_line(reader);
}

static enum http1_part take_start_line(struct http1_reader *reader)
{
    struct http1_section *head = &reader->head;

    if (!head->length)
        return GO_ON;
    http1_section_trim_line(head);
    http1_section_end_line(head);
    if (is_request(reader)) {
        if (!feed_request_line(reader, head->text, head->length) || reader->parser.http_major != 1)
            return refuse_request_line(reader);
        head->text[strcspn(head->text, " ")] = '\0';
    } else {
        if (!feed(reader, head->text, head->length) || reader->parser.http_major != 1 ||
            reader->parser.status_code < 100)
            return refuse(reader, 400, "it has no HTTP/1 status line");
        reader->word = head->length - 2 - reader->word_length;
    }
    head->text[reader->word + reader->word_length] = '\0';
    reader->fields_start = head->length;
    reader->place = HTTP1_IN_FIELDS;
    return GO_ON;
}

static bool starts_with(const char *line, const char *prefix)
{
    return strncasecmp(line, prefix, strlen(prefix)) == 0;
}

/* Whether a reply's line that llhttp has refused can be left out with no change to its framing. */
static bool is_dispensable(const struct http1_section *section, const char *line)
{
    if (!starts_with(line, "content-length:"))
        return true;

    const char *first = http1_section_find(section, HTTP1_CONTENT_LENGTH);
    const char *value = line + strlen("content-length:");

    value += strspn(value, " \t");
    return first && starts_with(value, first) && value[strlen(first)] == '\r';
}

static enum http1_part parse_field(struct http1_reader *reader, struct http1_section *section,
                                   char *line, size_t length)
{
    const llhttp_t before = reader->parser;
    const struct http1_field *field = &reader->field;
    char *colon = memchr(line, ':', length);

    for (; colon && colon > line && isblank(colon[-1] & 0xff); colon--) {
        if (is_request(reader))
            return refuse(reader, 400, "a header field has white space before its colon");
        memcpy(colon - 1, ": ", 2); /* NOLINT(bugprone-not-null-terminated-result) */
    }
    if (!is_request(reader) && starts_with(line, "transfer-encoding: identity\r"))
        return GO_ON;

    const bool has_name = colon && colon > line && !memchr(line, ' ', colon - line);

    if (has_name && feed(reader, line, length)) {
        if (section->count == HEAD_MAX_FIELDS)
            return refuse(reader, 431, "there are more than 1000 header fields");
        http1_section_add(section, *field);
        return GO_ON;
    }
    if (is_request(reader) || (section == &reader->head && !is_dispensable(section, line)))
        return has_name ? refuse_as_llhttp(reader)
                        : refuse(reader, 400, "a header line has no valid name");
    reader->parser = before;
    return GO_ON;
}

/* Only once all lines are in, since the text moves while it grows. */
static enum http1_part parse_fields(struct http1_reader *reader, struct http1_section *section,
                                    size_t start)
{
    while (start < section->length) {
        char *line = section->text + start;
        const size_t length = (char *)rawmemchr(line, '\n') + 1 - line;

        if (parse_field(reader, section, line, length) != GO_ON)
            return HTTP1_BAD;
        start += length;
    }
    return feed(reader, "\r\n", 2) ? GO_ON : refuse_as_llhttp(reader);
}

static enum http1_part end_head(struct http1_reader *reader)
{
    const unsigned flags = reader->parser.flags;

    reader->is_1_0 = reader->parser.http_minor == 0;
    reader->keeps_alive =
        !(flags & F_CONNECTION_CLOSE) && (!reader->is_1_0 || flags & F_CONNECTION_KEEP_ALIVE);
    reader->content_length = reader->remaining = reader->parser.content_length;
    if (flags & F_CHUNKED) {
        reader->framing = HTTP1_BY_CHUNKS;
        reader->place = HTTP1_IN_CHUNK_SIZE;
        llhttp_resume(&reader->parser);
    } else if (!is_request(reader) &&
               (flags & F_TRANSFER_ENCODING || !(flags & F_CONTENT_LENGTH))) {
        reader->framing = HTTP1_BY_CLOSE;
        reader->place = HTTP1_IN_DATA;
        reader->remaining = UINT64_MAX;
    } else if (reader->content_length) {
        reader->framing = HTTP1_BY_LENGTH;
        reader->place = HTTP1_IN_DATA;
    } else {
        http1_reader_skip_body(reader);
    }
    return HTTP1_HEAD;
}

static enum http1_part take_field_line(struct http1_reader *reader, struct http1_section *section)
{
    const bool is_head = section == &reader->head;
    const size_t start = is_head ? reader->fields_start : 0;

    if (section->length == section->line) {
        if (parse_fields(reader, section, start) != GO_ON)
            return HTTP1_BAD;
        if (is_head)
            return end_head(reader);
        reader->place = HTTP1_AT_END;
        return HTTP1_END;
    }
    if (isblank(section->text[section->line] & 0xff)) {
        if (is_request(reader) || section->line == start)
            return refuse(reader, 400, "a header field is folded onto a second line");

        char *line = section->text + section->line;

        memmove(line - 2, line, section->length - section->line);
        section->length -= 2;
        section->line -= 2;
    }
    http1_section_trim_line(section);
    http1_section_end_line(section);
    return GO_ON;
}

/* A chunk's size, or the line break after its data. Extensions are checked, and go no further. */
static enum http1_part take_chunk_line(struct http1_reader *reader, bool has_return)
{
    struct http1_section *section = &reader->trailers;

    if (is_request(reader) && !has_return)
        return refuse(reader, 400, "a chunk's line ends with a bare LF");
    if (!is_request(reader))
        section->length = strcspn(section->text, "; \t");
    http1_section_trim_line(section);
    http1_section_end_line(section);
    if (!feed(reader, section->text, section->length))
        return refuse_as_llhttp(reader);
    http1_section_clear(section);
    if (reader->place == HTTP1_IN_CHUNK_END) {
        reader->place = HTTP1_IN_CHUNK_SIZE;
        return GO_ON;
    }
    reader->chunk_size = reader->remaining = reader->parser.content_length;
    reader->place = reader->chunk_size ? HTTP1_IN_DATA : HTTP1_IN_TRAILERS;
    return GO_ON;
}

static enum http1_part take_line(struct http1_reader *reader, struct http1_section *section)
{
    char *line = section->text + section->line;
    size_t length = section->length - section->line - 1;
    const bool has_return = length && line[length - 1] == '\r';

    length -= has_return;
    section->length = section->line + length;
    line[length] = '\0';
    for (size_t i = 0; (i = strchrnul(line + i, '\r') - line) < length;) {
        if (is_request(reader) && reader->place == HTTP1_IN_START_LINE)
            return refuse_request_line(reader);
        if (is_request(reader))
            return refuse(reader, 400, line[i] ? "a line has a bare CR" : "a line has a NUL");
        line[i] = ' ';
    }
    if (reader->place == HTTP1_IN_START_LINE)
        return take_start_line(reader);
    if (reader->place == HTTP1_IN_FIELDS || reader->place == HTTP1_IN_TRAILERS)
        return take_field_line(reader, section);
    return take_chunk_line(reader, has_return);
}

static enum http1_part check_limit(struct http1_reader *reader, size_t size)
{
    if (reader->place == HTTP1_IN_CHUNK_SIZE || reader->place == HTTP1_IN_CHUNK_END)
        return size > CHUNK_LINE_MAX ? refuse(reader, 400, "a chunk's line is over 4 KiB") : GO_ON;
    if (size <= HEAD_MAX_BYTES)
        return GO_ON;
    return reader->place == HTTP1_IN_START_LINE
               ? refuse(reader, 414, "the first line is over 128 KiB")
               : refuse(reader, 431, "the header fields are over 128 KiB");
}

/* Takes lines from `bytes` until there is something to tell, or a body's data is next. */
static enum http1_part take_lines(struct http1_reader *reader, const char *bytes, size_t size,
                                  size_t *used)
{
    enum http1_part part = GO_ON;

    while (part == GO_ON && *used < size && reader->place != HTTP1_IN_DATA) {
        struct http1_section *section =
            reader->place <= HTTP1_IN_FIELDS ? &reader->head : &reader->trailers;
        const char *line = bytes + *used;
        const char *end = memchr(line, '\n', size - *used);
        const size_t length = end ? (size_t)(end + 1 - line) : size - *used;

        if (check_limit(reader, section->taken + length) != GO_ON)
            return HTTP1_BAD;
        http1_section_append(section, line, length);
        *used += length;
        if (end)
            part = take_line(reader, section);
        else if (reader->place == HTTP1_IN_START_LINE)
            part = check_unfinished_line(reader);
    }
    return part;
}

static enum http1_part take_data(struct http1_reader *reader, const char *bytes, size_t size,
                                 struct http1_data *data)
{
    *data = (struct http1_data){bytes, size < reader->remaining ? size : reader->remaining, 0, 0};
    if (reader->framing == HTTP1_BY_CHUNKS) {
        if (!feed(reader, bytes, data->size))
            return refuse_as_llhttp(reader);
        data->opens_chunk = reader->remaining == reader->chunk_size ? reader->chunk_size : 0;
        data->ends_chunk = reader->remaining == data->size;
    }
    reader->remaining -= data->size;
    if (!reader->remaining)
        reader->place = data->ends_chunk ? HTTP1_IN_CHUNK_END : HTTP1_AT_END;
    return HTTP1_DATA;
}

static enum http1_part take_close(const struct http1_reader *reader)
{
    if (reader->place == HTTP1_IN_START_LINE && !reader->head.length)
        return HTTP1_CLOSED;
    return reader->framing == HTTP1_BY_CLOSE ? HTTP1_END : HTTP1_CUT;
}

enum http1_part http1_read(struct http1_reader *reader, struct stream *stream,
                           struct http1_data *data)
{
    enum http1_part part = reader->place == HTTP1_AT_END ? HTTP1_END : GO_ON;

    while (part == GO_ON) {
        const char *bytes;
        const ssize_t size = stream_peek(stream, &bytes);
        size_t used = 0;

        if (size < 0)
            return size == -EAGAIN ? HTTP1_WAIT : HTTP1_FAILED;
        if (!size)
            return take_close(reader);
        if (reader->place == HTTP1_IN_DATA)
            return take_data(reader, bytes, size, data);
        part = take_lines(reader, bytes, size, &used);
        stream_consume(stream, used);
    }
    return part;
}

void http1_reader_skip_body(struct http1_reader *reader)
{
    reader->framing = HTTP1_NO_BODY;
    reader->place = HTTP1_AT_END;
}

bool http1_reader_is_in_head(const struct http1_reader *reader)
{
    return reader->place <= HTTP1_IN_FIELDS && reader->head.length;
}

const char *http1_reader_method(const struct http1_reader *reader)
{
    return reader->place == HTTP1_IN_START_LINE ? NULL : reader->head.text;
}

char *http1_reader_word(const struct http1_reader *reader)
{
    return reader->place == HTTP1_IN_START_LINE ? NULL : reader->head.text + reader->word;
}

void http1_reader_begin(struct http1_reader *reader, llhttp_type_t type)
{
    begin_parser(reader, type);
    http1_section_clear(&reader->head);
    http1_section_clear(&reader->trailers);
    reader->place = HTTP1_IN_START_LINE;
    reader->framing = HTTP1_NO_BODY;
    reader->is_foreign = reader->is_1_0 = reader->keeps_alive = false;
}

void http1_reader_free(struct http1_reader *reader)
{
    http1_section_free(&reader->head);
    http1_section_free(&reader->trailers);
}
