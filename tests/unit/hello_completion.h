/*
 * Completes what hello.h has let through, and checks the result against a second, plain statement
 * of the two grammars. A parser that fails too late leaves a prefix for which that cannot be done.
 */
#pragma once

#include <regex.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "hello.h"

/* The longest hello, in records of one byte. */
#define COMPLETION_ROOM ((TLS_MESSAGE_HEADER + TLS_MAX_HELLO) * (1 + TLS_RECORD_HEADER))

/* A byte that fails leaves `hello` as it was. */
static inline enum hello_step try_byte(struct hello *hello, uint8_t byte)
{
    struct hello next = *hello;
    const enum hello_step step = hello_feed(&next, byte);

    next.done = step == HELLO_DONE;
    if (step != HELLO_FAIL)
        *hello = next;
    return step;
}

static inline bool is_complete(const struct hello *hello)
{
    return hello->form == FORM_TLS ? hello->tls.greeted : hello->done;
}

/* Bytes that lead towards the end, to try in this order before all others. */
static inline const char *preferred_bytes(const struct hello *hello)
{
    const struct hello_http *http = &hello->http;

    if (hello->form == FORM_TLS)
        return hello->tls.header_read == TLS_RECORD_HEADER && hello->tls.record_left ? ""
                                                                                     : "\x16\3";
    if (http->place == HTTP_HOST_START)
        return "a";
    if (http->named || (http->place != HTTP_HEADER_START && http->place != HTTP_HEADER_NAME))
        return "\n :/a";
    switch (http->word) {
    case 0:
        return "h";
    case 'h':
        return "o";
    case 'h' << 8 | 'o':
        return "s";
    case 'h' << 16 | 'o' << 8 | 's':
        return "t";
    default:
        return ":";
    }
}

/* Returns the byte that it fed, or -1 if the parser takes none. */
static inline int feed_some_byte(struct hello *hello)
{
    for (const char *byte = preferred_bytes(hello); *byte; byte++)
        if (try_byte(hello, *byte) != HELLO_FAIL)
            return *byte;
    for (int byte = 0; byte < 256; byte++)
        if (try_byte(hello, byte) != HELLO_FAIL)
            return byte;
    return -1;
}

/* Bytes that are left to read. To read past them spoils the cursor. */
struct cursor {
    const uint8_t *at;
    size_t left;
    bool spoiled;
};

static inline struct cursor take_bytes(struct cursor *from, size_t size)
{
    from->spoiled |= size > from->left;
    if (from->spoiled)
        return (struct cursor){.spoiled = true};
    from->at += size;
    from->left -= size;
    return (struct cursor){.at = from->at - size, .left = size};
}

static inline size_t take_number(struct cursor *from, size_t width)
{
    const struct cursor bytes = take_bytes(from, width);
    size_t value = 0;

    for (size_t i = 0; i < bytes.left; i++)
        value = value << 8 | bytes.at[i];
    return value;
}

static inline struct cursor take_vector(struct cursor *from, size_t width)
{
    return take_bytes(from, take_number(from, width));
}

static inline bool is_version(size_t version)
{
    return version >= 0x0300 && version <= 0x0304;
}

static inline bool has_one_name(struct cursor extensions)
{
    unsigned names = 0;

    while (extensions.left && !extensions.spoiled) {
        const size_t type = take_number(&extensions, 2);
        struct cursor body = take_vector(&extensions, 2), list = take_vector(&body, 2);

        if (type != 0)
            continue;
        if (take_number(&list, 1) != 0 || !take_vector(&list, 2).left || list.left || body.left)
            return false;
        names++;
    }
    return names == 1 && !extensions.spoiled;
}

/* RFC 8446, section 4.1.2. */
static inline bool starts_with_hello(struct cursor messages)
{
    const size_t type = take_number(&messages, 1);
    struct cursor body = take_vector(&messages, 3);

    if (type != 1 || !is_version(take_number(&body, 2)) || take_bytes(&body, 32).spoiled ||
        take_vector(&body, 1).left > 32)
        return false;

    const size_t ciphers = take_vector(&body, 2).left;

    return ciphers && ciphers % 2 == 0 && take_vector(&body, 1).left &&
           has_one_name(take_vector(&body, 2)) && !body.left;
}

/* The last record may go on after the hello. */
static inline bool is_hello_in_records(struct cursor stream)
{
    static uint8_t messages[COMPLETION_ROOM];
    size_t size = 0;

    while (stream.left) {
        if (take_number(&stream, 1) != 22 || !is_version(take_number(&stream, 2)))
            return false;

        const size_t length = take_number(&stream, 2);
        const struct cursor part = take_bytes(&stream, length < stream.left ? length : stream.left);

        if (part.spoiled || length == 0 || length > 16384)
            return false;
        memcpy(messages + size, part.at, part.left);
        size += part.left;
    }
    return starts_with_hello((struct cursor){.at = messages, .left = size});
}

/* RFC 9112, with any byte but a control in a host or a path, and any but CR and LF in a value. */
static inline bool is_request_head(const char *head)
{
#define TOKEN "[-!#$%&'*+.^_`|~0-9A-Za-z]"
#define PATH "/[^\1- ]*"
#define URL "[Hh][Tt][Tt][Pp]://[^\1- :/]+(:[0-9]*)?(" PATH ")?"
#define FIELDS "(" TOKEN "+:[^\r\n]*\r?\n)*"
    static const char grammar[] =
        "^(\r?\n)?" TOKEN "{1,32} (\\*|" PATH "|" URL ") HTTP/1\\.[0-9]\r?\n" FIELDS
        "[Hh][Oo][Ss][Tt]:[ \t]*[^\1- :]+(:[0-9]*)?[ \t]*\r?\n" FIELDS "\r?\n$";
    static regex_t compiled;
    static bool is_compiled;

    if (!is_compiled)
        is_compiled = regcomp(&compiled, grammar, REG_EXTENDED | REG_NOSUB) == 0;
    return is_compiled && regexec(&compiled, head, 0, NULL, 0) == 0;
}

/* What follows the first hello or request head in `prefix` is left out. */
static inline bool can_be_completed(const uint8_t *prefix, size_t prefix_size)
{
    static uint8_t whole[COMPLETION_ROOM + 1];
    struct hello hello = {0};
    size_t size = 0;

    for (; size < prefix_size && !is_complete(&hello); size++) {
        whole[size] = prefix[size];
        if (try_byte(&hello, prefix[size]) == HELLO_FAIL)
            return false;
    }
    while (!is_complete(&hello)) {
        const int byte = feed_some_byte(&hello);

        if (byte < 0 || size == COMPLETION_ROOM)
            return false;
        whole[size++] = byte;
    }
    whole[size] = '\0';
    return hello.form == FORM_TLS ? is_hello_in_records((struct cursor){.at = whole, .left = size})
                                  : is_request_head((const char *)whole);
}
