#include "workers/dns/stream.h"

#include <arpa/inet.h>
#include <errno.h>

void dns_stream_write(struct evbuffer *out, const uint8_t *message, size_t size)
{
    const uint16_t length = htons(size);

    evbuffer_add(out, &length, sizeof(length));
    evbuffer_add(out, message, size);
}

int dns_stream_read(struct evbuffer *in, uint8_t *message, size_t limit)
{
    uint16_t length;

    if (evbuffer_copyout(in, &length, sizeof(length)) != sizeof(length))
        return -EAGAIN;
    length = ntohs(length);
    if (length > limit)
        return -EMSGSIZE;
    if (evbuffer_get_length(in) < sizeof(length) + length)
        return -EAGAIN;
    evbuffer_drain(in, sizeof(length));
    evbuffer_remove(in, message, length);
    return length;
}
