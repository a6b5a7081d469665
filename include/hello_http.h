/* The HTTP/1 half of hello.h: the head of the first request. */
#pragma once

/* Pinned maps hold these values, so a new one goes last. */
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
    HTTP_HOST_END,
};

/* Short words as numbers, first byte highest: a program can compare those with no memory access. */
#define HTTP_WORD_SCHEME 0x687474703a2f2fULL  /* "http://" */
#define HTTP_WORD_VERSION 0x485454502f312eULL /* "HTTP/1." */
#define HTTP_WORD_HOST 0x686f7374ULL          /* "host" */
#define HTTP_WORD_LENGTH 7

#define HTTP_MAX_METHOD 32 /* the longest registered one has 17 letters */

/* RFC 9110's tchar, as a bit for each ASCII code: letters, digits and !#$%&'*+-.^_`|~ */
#define HTTP_TOKEN_LOW 0x03ff6cfa00000000ULL
#define HTTP_TOKEN_HIGH 0x57ffffffc7fffffeULL

HELLO_INLINE enum hello_step http_go(struct hello_http *http, enum http_place place)
{
    http->place = place;
    http->word = 0;
    return HELLO_MORE;
}

HELLO_INLINE bool http_is_token(__u8 byte)
{
    return byte < 128 && (byte < 64 ? HTTP_TOKEN_LOW : HTTP_TOKEN_HIGH) >> (byte & 63) & 1;
}

HELLO_INLINE bool http_is_digit(__u8 byte)
{
    return byte >= '0' && byte <= '9';
}

HELLO_INLINE bool http_is_blank(__u8 byte)
{
    return byte == ' ' || byte == '\t';
}

HELLO_INLINE __u8 http_lower(__u8 byte)
{
    return byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte;
}

/* Takes the next byte of `expected`, and after its last goes to `next`. `word` counts them. */
HELLO_INLINE enum hello_step http_match(struct hello_http *http, __u8 byte, __u64 expected,
                                        enum http_place next)
{
    const __u64 after = HTTP_WORD_LENGTH - ++http->word;

    if (after >= HTTP_WORD_LENGTH || byte != (__u8)(expected >> after * 8))
        return HELLO_FAIL;
    return after ? HELLO_MORE : http_go(http, next);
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

/* `word` notes an asterisk, which is a whole target. */
HELLO_INLINE enum hello_step http_target_byte(struct hello *hello, __u8 byte)
{
    struct hello_http *http = &hello->http;

    if (http->word)
        return byte == ' ' ? http_go(http, HTTP_VERSION) : HELLO_FAIL;
    if (byte == '/')
        return http_go(http, HTTP_PATH);
    if (byte == '*') {
        http->word = byte;
        return HELLO_MORE;
    }
    hello_name_begin(hello);
    http_go(http, HTTP_SCHEME);
    return http_match(http, http_lower(byte), HTTP_WORD_SCHEME, HTTP_URL_HOST);
}

HELLO_INLINE enum hello_step http_request_line_byte(struct hello *hello, __u8 byte)
{
    struct hello_http *http = &hello->http;

    if (byte == '\n' && http->place == HTTP_START) {
        http->word = byte;
        return HELLO_MORE;
    }
    if (byte == '\n')
        return http_go(http, HTTP_HEADER_START);
    if (byte < ' ')
        return HELLO_FAIL;

    switch (http->place) {
    case HTTP_START:
        return http_is_token(byte) ? http_go(http, HTTP_METHOD) : HELLO_FAIL;
    case HTTP_METHOD:
        if (byte == ' ')
            return http_go(http, HTTP_TARGET);
        return http_is_token(byte) && ++http->word < HTTP_MAX_METHOD ? HELLO_MORE : HELLO_FAIL;
    case HTTP_TARGET:
        return http_target_byte(hello, byte);
    case HTTP_SCHEME:
        return http_match(http, http_lower(byte), HTTP_WORD_SCHEME, HTTP_URL_HOST);
    case HTTP_URL_HOST:
    case HTTP_URL_PORT:
        return http_url_byte(hello, byte);
    case HTTP_PATH:
        return byte == ' ' ? http_go(http, HTTP_VERSION) : HELLO_MORE;
    case HTTP_VERSION:
        return http_match(http, byte, HTTP_WORD_VERSION, HTTP_MINOR_VERSION);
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
    else if (http_is_blank(byte))
        http_go(http, HTTP_HOST_END);
    else if (in_host && byte == ':')
        http_go(http, HTTP_HOST_PORT);
    else if (in_host)
        return byte < ' ' ? HELLO_FAIL : hello_name_add(hello, byte);
    else if (http->place == HTTP_HOST_END || !http_is_digit(byte))
        return HELLO_FAIL;
    return in_host ? hello_name_end(hello) : HELLO_MORE;
}

/* A folded line, white space before a colon and a second Host all fail: servers differ on them. */
HELLO_INLINE enum hello_step http_header_byte(struct hello_http *http, __u8 byte)
{
    if (http->place == HTTP_VALUE)
        return byte == '\n' ? http_go(http, HTTP_HEADER_START) : HELLO_MORE;
    if (byte == '\n')
        return HELLO_DONE;
    if (http_is_token(byte)) {
        /* The start of the name is enough to tell Host from the rest. */
        if (!(http->word >> (HTTP_WORD_LENGTH - 1) * 8))
            http->word = http->word << 8 | http_lower(byte);
        http->place = HTTP_HEADER_NAME;
        return HELLO_MORE;
    }
    if (byte != ':' || http->place == HTTP_HEADER_START)
        return HELLO_FAIL;
    if (http->word != HTTP_WORD_HOST)
        return http_go(http, HTTP_VALUE);
    if (http->named)
        return HELLO_FAIL;
    http->named = true;
    return http_go(http, HTTP_HOST_START);
}

HELLO_INLINE bool http_line_may_end(const struct hello *hello)
{
    const struct hello_http *http = &hello->http;

    switch (http->place) {
    case HTTP_START: /* servers pass over an empty line before a request; `word` notes it */
        return !http->word;
    case HTTP_HEADER_START:
        return http->named;
    case HTTP_HOST:
        return !hello_name_is_empty(hello);
    case HTTP_LINE_END:
    case HTTP_VALUE:
    case HTTP_HOST_PORT:
    case HTTP_HOST_END:
        return true;
    default:
        return false;
    }
}

HELLO_INLINE enum hello_step http_feed(struct hello *hello, __u8 byte)
{
    struct hello_http *http = &hello->http;

    if (!byte || (http->after_return && byte != '\n'))
        return HELLO_FAIL;
    if ((byte == '\r' || byte == '\n') && !http_line_may_end(hello))
        return HELLO_FAIL;
    http->after_return = byte == '\r';
    if (http->after_return)
        return HELLO_MORE;
    if (http->place < HTTP_HEADER_START)
        return http_request_line_byte(hello, byte);
    return http->place < HTTP_HOST_START ? http_header_byte(http, byte)
                                         : http_host_byte(hello, byte);
}
