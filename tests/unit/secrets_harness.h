/* Fills the relay's store of secrets, and makes heads and WebSocket frames. */
#pragma once

#include <openssl/evp.h>
#include <string.h>

#include "api/secret_messages.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "workers/relay/buffer.h"
#include "workers/relay/head.h"
#include "workers/relay/secrets/store.h"
#include "workers/relay/stage.h"

/* A secret that the store has already is rotated. */
#define SUPPLY(...)                                                                                \
    supply((struct relay_secret[]){__VA_ARGS__},                                                   \
           sizeof((struct relay_secret[]){__VA_ARGS__}) / sizeof(struct relay_secret))

static inline void supply(const struct relay_secret *secrets, size_t count)
{
    struct message message = relay_secrets_pack(secrets, count);

    if (secrets_receive(&message) < 0)
        abort();
    relay_secrets_wipe(&message);
}

static inline char *base64_of(const char *text)
{
    char *encoded = xcalloc(strlen(text) / 3 + 2, 4);

    EVP_EncodeBlock((uint8_t *)encoded, (const uint8_t *)text, (int)strlen(text));
    return encoded;
}

/* Passes a copy of its own size, so that a sanitizer sees any read beyond it. */
static inline const char *feed(struct stage *stage, const char *data, size_t size, bool is_last,
                               struct buffer *out)
{
    AUTO_FREE char *copy = memcpy(xcalloc(size, 1), data, size);
    struct span bytes = {copy, size};
    const char *fault = stage->pass(stage, &bytes, is_last);

    if (!fault)
        buffer_append(out, bytes.data, bytes.size);
    return fault;
}

static inline void put_frame(struct buffer *out, uint8_t first, const char *payload, size_t size)
{
    const int length_bytes = size < 126 ? 0 : size < 65536 ? 2 : 8;

    buffer_append(out, (uint8_t[]){first, !length_bytes ? size : length_bytes == 2 ? 126 : 127}, 2);
    for (int i = length_bytes - 1; i >= 0; i--)
        buffer_append(out, &(uint8_t){size >> 8 * i}, 1);
    buffer_append(out, payload, size);
}

/* Made from lines of `Name:value`. It must not move. */
struct text_head {
    struct head head;
    struct head_field fields[32];
    char *text;
};

static inline struct head_field text_head_at(const void *fields, size_t index)
{
    return ((const struct head_field *)fields)[index];
}

static inline void text_head_read(struct text_head *made, const char *lines)
{
    *made = (struct text_head){.head = {made->fields, 0, text_head_at}, .text = xstrdup(lines)};
    for (char *rest = made->text; rest && made->head.count < ARRAY_SIZE(made->fields);) {
        char *value = strsep(&rest, "\n");
        const char *name = strsep(&value, ":");

        if (value)
            made->fields[made->head.count++] =
                (struct head_field){name, value, strlen(name), strlen(value)};
    }
}

static inline void text_head_clear(struct text_head *made)
{
    free(made->text);
}
