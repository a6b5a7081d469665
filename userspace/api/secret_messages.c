#include "api/secret_messages.h"

#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"

/* Returns its size, and writes it unless `out` is NULL. A growing buffer would leave copies. */
static size_t pack_one(const struct relay_secret *secret, char *out)
{
    const char *const texts[] = {secret->name, secret->placeholder, secret->value, secret->fault};
    size_t size = sizeof(secret->state);

    if (out)
        memcpy(out, &secret->state, size);
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        const size_t length = strlen(texts[i] ?: "") + 1;

        if (out)
            memcpy(out + size, texts[i] ?: "", length);
        size += length;
    }
    return size;
}

struct message relay_secrets_pack(const struct relay_secret *secrets, size_t count)
{
    size_t size = 0;

    for (size_t i = 0; i < count; i++)
        size += pack_one(&secrets[i], NULL);

    char *bytes = xcalloc(size + 1, 1), *next = bytes;

    for (size_t i = 0; i < count; i++)
        next += pack_one(&secrets[i], next);
    return (struct message){.type = RELAY_MESSAGE_SECRETS, .size = size, .data = bytes};
}

void relay_secrets_wipe(struct message *message)
{
    explicit_bzero((void *)message->data, message->size);
    message_clear(message);
}

bool relay_secrets_read(struct relay_reader *reader, struct relay_secret *secret)
{
    const void *state = relay_read(reader, sizeof(secret->state));
    const char *texts[4];

    if (!state || !relay_read_texts(reader, texts, ARRAY_SIZE(texts)))
        return false;
    *secret = (struct relay_secret){.name = texts[0],
                                    .placeholder = texts[1],
                                    .value = *texts[2] ? texts[2] : NULL,
                                    .fault = *texts[3] ? texts[3] : NULL};
    memcpy(&secret->state, state, sizeof(secret->state));
    return *secret->name && *secret->placeholder;
}
