#include "api/ask_messages.h"

#include <string.h>

#include "base/dns_name.h"

#define DIGEST_DIGITS (SHA256_DIGEST_STRING_LENGTH - 1)

void announcement_id(const struct message *message, char id[REQUEST_ID_SIZE])
{
    char digest[SHA256_DIGEST_STRING_LENGTH];

    snprintf(id, REQUEST_ID_SIZE, "%.*s", REQUEST_ID_SIZE - 1,
             SHA256Data(message->data, message->size, digest));
}

static bool is_hex(const char *text, size_t digits)
{
    return strnlen(text, digits + 1) == digits && strspn(text, "0123456789abcdef") == digits;
}

static bool is_word(const char *text)
{
    for (const char *c = text; *c; c++)
        if (*c <= ' ' || *c > '~')
            return false;
    return *text;
}

/* The URL is made of these, and must show the host that it is for. */
static bool has_valid_texts(const char *const texts[ASK_TEXTS])
{
    return (!*texts[ASK_NAME] || dns_name_is_plain(texts[ASK_NAME])) &&
           is_word(texts[ASK_METHOD]) && !strpbrk(texts[ASK_PATH], "\r\n") &&
           (*texts[ASK_PATH] == '/' || strcmp(texts[ASK_PATH], "*") == 0) &&
           is_hex(texts[ASK_DIGEST], DIGEST_DIGITS);
}

bool announcement_read(const struct message *message, struct announcement *announcement)
{
    struct relay_reader reader = relay_reader_of(message);
    const struct relay_ask *head = announcement->head = relay_read(&reader, sizeof(*head));
    const char *pair[2];

    if (!head || head->start_size > ASK_START_BYTES || head->size > INT32_MAX ||
        !relay_read_texts(&reader, announcement->texts, ASK_TEXTS))
        return false;
    announcement->fields.next = reader.next;
    for (size_t i = 0; i < head->field_count; i++)
        if (!relay_read_texts(&reader, pair, 2))
            return false;
    announcement->fields.end = reader.next;
    announcement->start = relay_read(&reader, head->start_size);
    return announcement->start && reader.next == reader.end && has_valid_texts(announcement->texts);
}

const struct relay_ask_note *ask_note_read(struct relay_reader *reader)
{
    const struct relay_ask_note *note = relay_read(reader, sizeof(*note));

    return note && is_hex(note->id, REQUEST_ID_SIZE - 1) ? note : NULL;
}

struct relay_ask_note ask_note_of(const char *id, uint64_t value)
{
    struct relay_ask_note note;

    memset(&note, 0, sizeof(note));
    note.value = value;
    memcpy(note.id, id, sizeof(note.id));
    return note;
}
