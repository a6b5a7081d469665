#include "api/relay_messages.h"

#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "policy/hint.h"

struct relay_reader relay_reader_of(const struct message *message)
{
    return (struct relay_reader){message->data, (const char *)message->data + message->size};
}

const void *relay_read(struct relay_reader *reader, size_t size)
{
    return size > (size_t)(reader->end - reader->next) ? NULL
                                                       : TAKE(reader->next, reader->next + size);
}

const char *relay_read_text(struct relay_reader *reader)
{
    return relay_read(reader, strnlen(reader->next, (size_t)(reader->end - reader->next)) + 1);
}

bool relay_read_texts(struct relay_reader *reader, const char **texts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!(texts[i] = relay_read_text(reader)))
            return false;
    return true;
}

const struct relay_event *relay_read_event(struct relay_reader *reader, const char **texts)
{
    const struct relay_event *event = relay_read(reader, sizeof(*event));

    if (!event || !relay_read_texts(reader, texts, EVENT_TEXTS) ||
        !relay_read(reader, -(size_t)(reader->next - (const char *)event) % RELAY_EVENT_ALIGN))
        return NULL;
    if (event->verdict > VERDICT_AUDIT || event->reason >= REASON_COUNT ||
        event->form >= FORM_COUNT || event->obstacle >= OBSTACLE_COUNT ||
        strlen(texts[EVENT_NAME]) >= NAME_SIZE)
        return NULL;
    for (size_t i = 0; i < EVENT_TEXTS; i++)
        texts[i] = *texts[i] ? texts[i] : NULL;
    return event;
}

void relay_send(struct message_channel *channel, struct message head, const char *const *texts,
                size_t count, int fd)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    fwrite(head.data, 1, head.size, out);
    for (size_t i = 0; i < count; i++) {
        fputs(texts[i] ?: "", out);
        fputc('\0', out);
    }

    AUTO_FREE char *payload = text_stream_close(&stream);

    message_channel_queue(channel,
                          &(struct message){head.type, stream.size, payload, fd >= 0, &fd});
    message_channel_flush(channel);
}
