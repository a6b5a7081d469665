#include "api/dns_messages.h"

#include <errno.h>
#include <string.h>

#include "base/cleanup.h"

#define HEAD_SIZE offsetof(struct dns_question, addresses)

size_t dns_question_encode(const struct dns_question *question, void *out)
{
    char *end = mempcpy(out, question, HEAD_SIZE);

    if (question->address_count)
        end = mempcpy(end, question->addresses, question->address_count * sizeof(struct address));
    end = stpcpy(end, question->name) + 1;
    for (size_t i = 0; i < question->target_count; i++)
        end = stpcpy(end, question->targets[i]) + 1;
    return (size_t)(end - (char *)out);
}

static const char *take_text(const char **cursor, const char *end)
{
    const char *text = *cursor;
    const char *nul = memchr(text, '\0', (size_t)(end - text));

    if (!nul || nul - text >= DNS_TEXT_SIZE)
        return NULL;
    *cursor = nul + 1;
    return text;
}

static int read_names(const char *cursor, const char *end, struct dns_question *question)
{
    question->name = take_text(&cursor, end);
    if (!question->name)
        return -EBADMSG;
    for (size_t i = 0; i < question->target_count; i++) {
        question->targets[i] = take_text(&cursor, end);
        if (!question->targets[i])
            return -EBADMSG;
    }
    return cursor == end ? 0 : -EBADMSG;
}

int dns_question_decode(const void *payload, size_t size, struct dns_question *question)
{
    const char *bytes = payload;

    if (size < HEAD_SIZE)
        return -EBADMSG;
    memcpy(question, payload, HEAD_SIZE);

    const size_t names = HEAD_SIZE + question->address_count * sizeof(struct address);

    if (question->kind > DNS_QUESTION_LAST_ANSWER || question->ttl > DNS_TTL_MAX ||
        question->address_count > DNS_RECORDS_MAX || question->target_count > DNS_TARGETS_MAX ||
        size <= names)
        return -EBADMSG;
    question->addresses = (const void *)(bytes + HEAD_SIZE);
    question->stray = NULL;
    if (question->has_stray && TAKE(question->address_count, 0))
        question->stray = question->addresses;
    return read_names(bytes + names, bytes + size, question);
}
