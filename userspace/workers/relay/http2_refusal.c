#include "workers/relay/http2_refusal.h"

#include <string.h>

#include "base/cleanup.h"

static nghttp2_nv field(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0};
}

void http2_refuse(struct http2_stream *stream, const struct refusal *refusal, bool is_head)
{
    const struct span body = refusal_body(refusal);
    char status[16], length[24];

    snprintf(status, sizeof(status), "%u", refusal->status);
    snprintf(length, sizeof(length), "%zu", body.size);

    const nghttp2_nv fields[] = {
        field(":status", status),
        field("egressctl-reason", refusal->reason),
        field("content-type", refusal->type ?: "text/plain"),
        field("content-length", length),
    };
    http2_stream_send_head(stream, fields, ARRAY_SIZE(fields), is_head);
    if (is_head)
        return;
    http2_stream_write(stream, body.data, body.size);
    http2_stream_end(stream, NULL);
}

static const char *grpc_status(unsigned status)
{
    static const char PERMISSION_DENIED[] = "7", INTERNAL[] = "13", UNAVAILABLE[] = "14";

    return status == 403 ? PERMISSION_DENIED : status < 500 ? INTERNAL : UNAVAILABLE;
}

void http2_refuse_call(struct http2_stream *stream, const struct refusal *refusal)
{
    char status[16], message[3 * sizeof(refusal->text)], *end = message;

    snprintf(status, sizeof(status), "%u", refusal->status);
    for (const char *at = refusal->text; *at; at++) {
        if (*at == '%')
            end = stpcpy(end, "%25");
        else
            *end++ = (char)(*at == '\n' ? ' ' : *at);
    }
    while (end > message && end[-1] == ' ')
        end--;
    *end = '\0';

    const nghttp2_nv fields[] = {
        field(":status", status),
        field("egressctl-reason", refusal->reason),
        field("content-type", "application/grpc"),
        field("grpc-status", grpc_status(refusal->status)),
        field("grpc-message", message),
    };
    http2_stream_send_head(stream, fields, ARRAY_SIZE(fields), true);
}
