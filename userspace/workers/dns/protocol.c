#include "workers/dns/protocol.h"

#include <errno.h>
#include <event2/event.h>
#include <string.h>

#include "base/alloc.h"
#include "workers/dns/name.h"

/* Followed by the addresses, and then by the name and the targets, each ending in NUL. */
struct frame {
    uint64_t sandbox;
    uint64_t lookup;
    uint32_t body_size;
    uint32_t ttl;
    uint16_t kind;
    uint16_t type;
    uint16_t address_count;
    uint16_t target_count;
};

#define BODY_MAX                                                                                   \
    (DNS_RECORDS_MAX * sizeof(struct address) + (size_t)(DNS_TARGETS_MAX + 1) * DNS_TEXT_SIZE)

void dns_protocol_flush(struct bufferevent *end)
{
    struct evbuffer *out = bufferevent_get_output(end);

    if (evbuffer_get_length(out) == 0)
        return;
    evbuffer_unfreeze(out, 1);
    evbuffer_write(out, bufferevent_getfd(end));
    evbuffer_freeze(out, 1);
    if (evbuffer_get_length(out) > 0)
        bufferevent_enable(end, EV_WRITE);
    else
        bufferevent_disable(end, EV_WRITE);
}

void dns_question_write(const struct dns_question *question, struct evbuffer *out)
{
    const size_t address_bytes = question->address_count * sizeof(struct address);
    struct frame frame = {
        .sandbox = question->sandbox,
        .lookup = question->lookup,
        .body_size = address_bytes + strlen(question->name) + 1,
        .ttl = question->ttl,
        .kind = question->kind,
        .type = question->type,
        .address_count = question->address_count,
        .target_count = question->target_count,
    };

    for (size_t i = 0; i < question->target_count; i++)
        frame.body_size += strlen(question->targets[i]) + 1;
    evbuffer_add(out, &frame, sizeof(frame));
    if (address_bytes)
        evbuffer_add(out, question->addresses, address_bytes);
    evbuffer_add(out, question->name, strlen(question->name) + 1);
    for (size_t i = 0; i < question->target_count; i++)
        evbuffer_add(out, question->targets[i], strlen(question->targets[i]) + 1);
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

int dns_question_read(struct evbuffer *in, struct dns_question *question, char **storage)
{
    struct frame frame;

    if (evbuffer_copyout(in, &frame, sizeof(frame)) != sizeof(frame))
        return -EAGAIN;

    const size_t address_bytes = frame.address_count * sizeof(struct address);

    if (frame.kind > DNS_QUESTION_ANSWER || frame.ttl > DNS_TTL_MAX ||
        frame.address_count > DNS_RECORDS_MAX || frame.target_count > DNS_TARGETS_MAX ||
        frame.body_size > BODY_MAX || frame.body_size <= address_bytes)
        return -EBADMSG;
    if (evbuffer_get_length(in) < sizeof(frame) + frame.body_size)
        return -EAGAIN;

    void *body = xcalloc(frame.body_size, 1);

    evbuffer_drain(in, sizeof(frame));
    evbuffer_remove(in, body, frame.body_size);
    *storage = body;
    *question = (struct dns_question){
        .sandbox = frame.sandbox,
        .lookup = frame.lookup,
        .kind = frame.kind,
        .ttl = frame.ttl,
        .type = frame.type,
        .address_count = frame.address_count,
        .target_count = frame.target_count,
        .addresses = body,
    };
    return read_names(*storage + address_bytes, *storage + frame.body_size, question);
}
