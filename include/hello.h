/*
 * Finds the server name in the first bytes that a client sends: TLS's server_name or HTTP's Host.
 *
 * It takes one byte at a time and keeps its place in `struct hello`, so it reads any segmentation
 * and any size alike. It fails at the first byte after which no hello or request head can be
 * completed, so that the caller can withhold that byte from the server. Whatever a server could
 * read in two ways fails.
 *
 * The kernel programs, the tests and the fuzzer all compile this file.
 */
#pragma once

#include "abi.h"

enum hello_step {
    HELLO_MORE,
    HELLO_NAME, /* `key.name` is complete: judge it, and go on if it is allowed */
    HELLO_DONE, /* no later byte can name a server */
    HELLO_FAIL,
};

#define HELLO_INLINE static inline __attribute__((always_inline))
#define MAX_NAME_LENGTH 254 /* with a trailing dot */

HELLO_INLINE void hello_name_begin(struct hello *hello)
{
    hello->key = (struct name_key){.bits = KEY_BITS(struct name_key)};
    hello->name_length = 0;
}

HELLO_INLINE enum hello_step hello_name_add(struct hello *hello, __u8 byte)
{
    const __u32 length = hello->name_length;

    if (length >= MAX_NAME_LENGTH)
        return HELLO_FAIL;

    /* A NUL would pass for the key's padding. No admitted name has a question mark. */
    if (byte >= 'A' && byte <= 'Z')
        byte += 'a' - 'A';
    hello->key.name[length] = byte ? (char)byte : '?';
    hello->name_length = length + 1;
    return HELLO_MORE;
}

HELLO_INLINE bool hello_name_is_empty(const struct hello *hello)
{
    return hello->name_length == (hello->key.name[0] == '.');
}

HELLO_INLINE enum hello_step hello_name_end(struct hello *hello)
{
    const __u8 last = hello->name_length - 1;

    if (hello_name_is_empty(hello))
        return HELLO_FAIL;
    if (hello->key.name[last] == '.')
        hello->key.name[last] = '\0';
    return HELLO_NAME;
}

#include "hello_http.h"
#include "hello_tls.h"

/* `hello` starts zeroed. Stop after HELLO_DONE or HELLO_FAIL. */
HELLO_INLINE enum hello_step hello_feed(struct hello *hello, __u8 byte)
{
    if (!hello->form)
        hello->form = byte == TLS_HANDSHAKE ? FORM_TLS : FORM_HTTP;
    return hello->form == FORM_TLS ? tls_feed(hello, byte) : http_feed(hello, byte);
}

/* Passes over up to `available` bytes whose values do not matter. Returns how many. */
HELLO_INLINE __u32 hello_skip(struct hello *hello, __u32 available)
{
    return hello->form == FORM_TLS ? tls_skip(hello, available) : 0;
}
