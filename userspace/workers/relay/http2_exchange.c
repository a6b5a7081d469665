#include "workers/relay/http2_exchange.h"

#include <string.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "workers/relay/http2_refusal.h"
#include "workers/relay/reply_filter.h"

#define FIELD_OVERHEAD 128

struct http2_exchange *http2_exchange_add(struct http2_exchanges *all, int32_t id,
                                          const struct http2_request *request,
                                          const struct gate_request *notes)
{
    const char *method = request->protocol ? "GET" : request->method, *path = request->path;
    const size_t method_size = method ? strlen(method) + 1 : 0;
    const size_t path_size = path ? strlen(path) + 1 : 0;
    struct http2_exchange *exchange = xcalloc(1, sizeof(*exchange) + method_size + path_size);

    exchange->all = all;
    exchange->client.peer = &all->client;
    exchange->client.other = &exchange->server;
    exchange->client.id = id;
    exchange->server.peer = &all->server;
    exchange->server.other = &exchange->client;
    exchange->request = *notes;
    if (method)
        exchange->request.method = memcpy(exchange->texts, method, method_size);
    if (path)
        exchange->request.path = memcpy(exchange->texts + method_size, path, path_size);
    exchange->request.is_upgrade = request->protocol != NULL;
    exchange->length_left = request->length;
    exchange->is_grpc = request->is_grpc;
    DL_APPEND(all->list, exchange);
    all->count++;
    nghttp2_session_set_stream_user_data(all->client.session, id, &exchange->client);
    return exchange;
}

bool http2_exchange_charge(struct http2_exchange *exchange, const struct http2_head *head)
{
    const size_t bytes = head->bytes + head->count * FIELD_OVERHEAD;

    exchange->head_bytes += bytes;
    exchange->all->head_bytes += bytes;
    return exchange->all->head_bytes <= HTTP2_MAX_HEAD_BYTES;
}

void http2_exchange_finish(struct http2_exchange *exchange)
{
    exchange->state = EXCHANGE_OVER;
    if (TAKE(exchange->is_finished, true))
        return;
    if (exchange->new_timer)
        event_free(TAKE_PTR(exchange->new_timer));
    reply_filter_free(TAKE_PTR(exchange->filter));
    gate_finish(&exchange->request);
    exchange->is_paused = exchange->client.holds_input = false;
    http2_stream_set_unfiltered(&exchange->client, 0);
    http2_stream_set_unfiltered(&exchange->server, 0);
    http2_head_clear(&exchange->head);
    http2_head_clear(&exchange->reply_head);
    buffer_clear(&exchange->late);
    buffer_clear(&exchange->paused_body);
}

void http2_exchange_free_if_closed(struct http2_exchange *exchange)
{
    struct http2_exchanges *all = exchange->all;

    if (exchange->client.id || exchange->server.id)
        return;
    http2_exchange_finish(exchange);
    DL_DELETE(all->list, exchange);
    all->count--;
    all->head_bytes -= exchange->head_bytes;
    free(exchange->location);
    free(exchange);
}

void http2_exchange_abandon(struct http2_exchange *exchange, uint32_t code)
{
    http2_stream_reset(&exchange->server, NGHTTP2_CANCEL);
    http2_stream_reset(&exchange->client, code);
    http2_exchange_finish(exchange);
}

void http2_exchange_refuse(struct http2_exchange *exchange, const struct refusal *refusal)
{
    const char *method = exchange->request.method;

    if (exchange->request.status) {
        http2_exchange_abandon(exchange, NGHTTP2_CANCEL);
        return;
    }
    http2_stream_reset(&exchange->server, NGHTTP2_CANCEL);
    if (exchange->is_grpc && !refusal->type)
        http2_refuse_call(&exchange->client, refusal);
    else
        http2_refuse(&exchange->client, refusal, method && strcmp(method, "HEAD") == 0);
    /* A reset would stop an upload sooner, but curl would then show an error and not the reply. */
    exchange->client.discards_input = true;
    exchange->request.status = refusal->status;
    exchange->all->has_refused = true;
    http2_exchange_finish(exchange);
}

void http2_exchange_reject(struct http2_exchange *exchange, struct http2_fault fault)
{
    struct refusal refusal;

    gate_reject(&exchange->request, fault.reason, fault.status, fault.why, &refusal);
    http2_exchange_refuse(exchange, &refusal);
}
