#include "workers/relay/proxy_connect.h"

#include <llhttp.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "workers/relay/fields.h"

struct proxy_connect {
    char *target, *unsent;
    bool has_password;
    llhttp_t parser;
    size_t reply_bytes;
};

static int on_head(llhttp_t *parser)
{
    const int stop_here = 2;

    return parser->status_code / 100 == 1 ? 0 : stop_here;
}

struct proxy_connect *proxy_connect_new(const struct gate_proxy *proxy, uint16_t port)
{
    static const llhttp_settings_t settings = {.on_headers_complete = on_head};
    struct proxy_connect *request = xcalloc(1, sizeof(*request));
    AUTO_FREE char *credentials =
        proxy->authorization ? xasprintf("Proxy-Authorization: %s\r\n", proxy->authorization)
                             : NULL;

    request->target = xasprintf(strchr(proxy->host, ':') ? "[%s]:%u" : "%s:%u", proxy->host, port);
    request->unsent =
        xasprintf("CONNECT %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: egressctl\r\n%s\r\n",
                  request->target, request->target, credentials ?: "");
    request->has_password = credentials;
    llhttp_init(&request->parser, HTTP_RESPONSE, &settings);
    return request;
}

void proxy_connect_free(struct proxy_connect *request)
{
    if (!request)
        return;
    free(request->target);
    free(request->unsent);
    free(request);
}

/* Only the status is shown: a proxy's error page may quote the request, with the password. */
static int judge_status(const struct proxy_connect *request, struct error *error)
{
    const unsigned status = request->parser.status_code;
    const char *cause = "refuses a tunnel to";

    if (status / 100 == 2)
        return 0;
    if (status == 407)
        cause = request->has_password ? "does not accept the user name and password for"
                                      : "wants a user name and password in its URL for";
    else if (status >= 500)
        cause = "cannot reach";
    return error_set(error, -ECONNREFUSED, "the proxy %s %s (status %u)", cause, request->target,
                     status);
}

static int fail(const struct proxy_connect *request, const char *what, struct error *error)
{
    return error_set(error, -EPROTO, "the proxy %s when asked for a tunnel to %s", what,
                     request->target);
}

int proxy_connect_advance(struct proxy_connect *request, struct stream *stream, struct error *error)
{
    AUTO_FREE char *unsent = TAKE_PTR(request->unsent);
    const char *data;
    ssize_t size;

    if (unsent) {
        stream_write(stream, unsent, strlen(unsent));
        stream_flush(stream);
    }
    while ((size = stream_peek(stream, &data)) > 0) {
        const llhttp_errno_t result = llhttp_execute(&request->parser, data, size);

        if (result == HPE_PAUSED_UPGRADE) {
            stream_consume(stream, llhttp_get_error_pos(&request->parser) - data);
            return judge_status(request, error);
        }
        request->reply_bytes += size;
        if (result != HPE_OK || request->reply_bytes > HEAD_MAX_BYTES)
            return fail(request, "sent a malformed reply", error);
        stream_consume(stream, size);
    }
    return size == -EAGAIN ? -EAGAIN : fail(request, "closed the connection", error);
}
