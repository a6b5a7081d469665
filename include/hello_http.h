/* The HTTP/1 half of hello.h: the head of the first request. */
#pragma once

enum http_place {
    HTTP_START,
    HTTP_METHOD,
    HTTP_TARGET,
    HTTP_SCHEME, /* of a whole URL, whose host a server prefers to the Host header */
    HTTP_URL_HOST,
    HTTP_URL_PORT,
    HTTP_PATH,
    HTTP_VERSION,
    HTTP_MINOR_VERSION,
    HTTP_LINE_END,
    HTTP_HEADER_START,
    HTTP_HEADER_NAME,
    HTTP_VALUE,
    HTTP_HOST_START,
    HTTP_HOST,
    HTTP_HOST_PORT,
};

/* Short words as numbers, first byte highest: a program can compare those with no memory access. */
#define HTTP_WORD_SCHEME 0x687474703a2f2fULL  /* "http://" */
#define HTTP_WORD_VERSION 0x485454502f312eULL /* "HTTP/1." */
#define HTTP_WORD_HOST 0x686f7374ULL          /* "host" */
#define HTTP_WORD_LENGTH 7

HELLO_INLINE enum hello_step http_go(struct hello_http *http, enum http_place place)
{
    http->place = place;
    http->word = 0;
    return HELLO_MORE;
}

HELLO_INLINE bool http_is_visible(__u8 byte)
{
    return byte > ' ' && byte < 0x7f;
}

HELLO_INLINE bool http_is_digit(__u8 byte)
{
    return byte >= '0' && byte <= '9';
}

HELLO_INLINE bool http_is_blank(__u8 byte)
{
    return byte == ' ' || byte == '\t';
}

/* Collects up to HTTP_WORD_LENGTH visible bytes. Returns whether it has that many. */
HELLO_INLINE bool http_collect(struct hello_http *http, __u8 byte, bool fold)
{
    const int full = (HTTP_WORD_LENGTH - 1) * 8;

    if (!(http->word >> full))
        http->word = http->word << 8 | (fold && byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte);
    return http->word >> full;
}

HELLO_INLINE enum hello_step http_url_byte(struct hello *hello, __u8 byte)
{
    struct hello_http *http = &hello->http;
    const bool in_host = http->place == HTTP_URL_HOST;

    if (byte == '/' || byte == ' ')
        http_go(http, byte == '/' ? HTTP_PATH : HTTP_VERSION);
    else if (in_host && byte == ':')
        http_go(http, HTTP_URL_PORT);
    else if (in_host)
        return hello_name_add(hello, byte);
    else if (!http_is_digit(byte))
        return HELLO_FAIL;
    return in_host ? hello_name_end(hello) : HELLO_MORE;
}

HELLO_INLINE enum hello_step http_request_line_byte(struct hello *hello, __u8 byte)
{
    struct hello_http *http = &hello->http;

    if (byte == '\n' && http->place == HTTP_START)
        return HELLO_MORE;
    if (byte == '\n' && http->place == HTTP_LINE_END)
        return http_go(http, HTTP_HEADER_START);
    if (byte < ' ')
        return HELLO_FAIL;

    switch (http->place) {
    case HTTP_START:
        return http_is_visible(byte) ? http_go(http, HTTP_METHOD) : HELLO_FAIL;
    case HTTP_METHOD:
        if (byte == ' ')
            return http_go(http, HTTP_TARGET);
        return http_is_visible(byte) ? HELLO_MORE : HELLO_FAIL;
    case HTTP_TARGET:
        http_go(http, byte == '/' || byte == '*' ? HTTP_PATH : HTTP_SCHEME);
        http_collect(http, byte, true);
        return HELLO_MORE;
    case HTTP_SCHEME:
        if (!http_collect(http, byte, true))
            return HELLO_MORE;
        hello_name_begin(hello);
        return http->word == HTTP_WORD_SCHEME ? http_go(http, HTTP_URL_HOST) : HELLO_FAIL;
    case HTTP_URL_HOST:
    case HTTP_URL_PORT:
        return http_url_byte(hello, byte);
    case HTTP_PATH:
        return byte == ' ' ? http_go(http, HTTP_VERSION) : HELLO_MORE;
    case HTTP_VERSION:
        if (!http_collect(http, byte, false))
            return HELLO_MORE;
        return http->word == HTTP_WORD_VERSION ? http_go(http, HTTP_MINOR_VERSION) : HELLO_FAIL;
    case HTTP_MINOR_VERSION:
        return http_is_digit(byte) ? http_go(http, HTTP_LINE_END) : HELLO_FAIL;
    default:
        return HELLO_FAIL;
    }
}

HELLO_INLINE enum hello_step http_host_byte(struct hello *hello, __u8 byte)
{
    struct hello_http *http = &hello->http;

    if (http->place == HTTP_HOST_START) {
        if (http_is_blank(byte))
            return HELLO_MORE;
        hello_name_begin(hello);
        http_go(http, HTTP_HOST);
    }

    const bool in_host = http->place == HTTP_HOST;

    if (byte == '\n')
        http_go(http, HTTP_HEADER_START);
    else if (http_is_blank(byte) || (in_host && byte == ':'))
        http_go(http, HTTP_HOST_PORT);
    else if (in_host)
        return hello_name_add(hello, byte);
    else if (!http_is_digit(byte))
        return HELLO_FAIL;
    return in_host ? hello_name_end(hello) : HELLO_MORE;
}

/* A folded line, white space before a colon and a second Host all fail: servers differ on them. */
HELLO_INLINE enum hello_step http_header_byte(struct hello_http *http, __u8 byte)
{
    if (http->place == HTTP_VALUE)
        return byte == '\n' ? http_go(http, HTTP_HEADER_START) : HELLO_MORE;
    if (http->place == HTTP_HEADER_START && byte == '\n')
        return http->named ? HELLO_DONE : HELLO_FAIL;
    if (!http_is_visible(byte))
        return HELLO_FAIL;
    if (byte != ':') {
        http->place = HTTP_HEADER_NAME;
        http_collect(http, byte, true);
        return HELLO_MORE;
    }
    if (http->word != HTTP_WORD_HOST)
        return http_go(http, HTTP_VALUE);
    if (http->named)
        return HELLO_FAIL;
    http->named = true;
    return http_go(http, HTTP_HOST_START);
}

HELLO_INLINE enum hello_step http_feed(struct hello *hello, __u8 byte)
{
    struct hello_http *http = &hello->http;

    if (!byte || (http->after_return && byte != '\n'))
        return HELLO_FAIL;
    http->after_return = byte == '\r';
    if (http->after_return) {
        /* Some servers take a bare CR for a line's end, so judge the head as if it ended here. */
        return http->place == HTTP_HEADER_START && !http->named ? HELLO_FAIL : HELLO_MORE;
    }
    if (http->place < HTTP_HEADER_START)
        return http_request_line_byte(hello, byte);
    return http->place < HTTP_HOST_START ? http_header_byte(http, byte)
                                         : http_host_byte(hello, byte);
}
