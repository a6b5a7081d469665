#include "workers/relay/http2_exchanges.h"

#include <utlist.h>

#include "workers/relay/http2_down.h"
#include "workers/relay/http2_up.h"

static struct http2_exchange *exchange_of(struct http2_stream *stream)
{
    return stream->peer->is_client ? EXCHANGE_OF(stream, client) : EXCHANGE_OF(stream, server);
}

void http2_exchanges_take_head(struct http2_stream *from, struct http2_head *head, bool is_last)
{
    struct http2_exchange *exchange = exchange_of(from);

    if (exchange->state == EXCHANGE_OVER)
        return;
    if (from == &exchange->client)
        http2_up_take_trailers(exchange, head, is_last);
    else
        http2_down_take_head(exchange, head, is_last);
}

void http2_exchanges_take_data(struct http2_stream *from, const uint8_t *data, size_t size)
{
    struct http2_exchange *exchange = exchange_of(from);
    const struct span bytes = {(const char *)data, size};

    if (from->discards_input)
        http2_stream_mirror_window(from);
    if (exchange->state == EXCHANGE_OVER || size == 0)
        return;
    if (from == &exchange->client)
        http2_up_take_data(exchange, bytes);
    else
        http2_down_take_data(exchange, bytes);
}

void http2_exchanges_take_end(struct http2_stream *from)
{
    struct http2_exchange *exchange = exchange_of(from);

    if (exchange->state == EXCHANGE_OVER)
        return;
    if (from == &exchange->client)
        http2_up_take_end(exchange);
    else
        http2_down_take_end(exchange);
}

void http2_exchanges_on_sent(struct http2_stream *stream, const nghttp2_frame *frame)
{
    if (stream->peer->is_client && frame->hd.type == NGHTTP2_DATA)
        http2_down_pump(exchange_of(stream));
    http2_stream_on_sent(stream, frame);
}

void http2_exchanges_on_closed(struct http2_stream *stream, uint32_t code)
{
    struct http2_exchange *exchange = exchange_of(stream);
    const bool is_server = stream == &exchange->server;
    const bool is_whole = code == NGHTTP2_NO_ERROR && stream->has_ended &&
                          (is_server ? exchange->has_reply_ended : stream->other->is_ending);

    http2_stream_on_closed(stream);
    if (exchange->state == EXCHANGE_OVER || is_whole) {
        /* The other stream ends by itself. */
    } else if (is_server) {
        http2_down_take_reset(exchange, code);
    } else {
        http2_stream_reset(&exchange->server,
                           code <= NGHTTP2_HTTP_1_1_REQUIRED ? code : NGHTTP2_INTERNAL_ERROR);
        http2_exchange_finish(exchange);
    }
    http2_exchange_free_if_closed(exchange);
}

void http2_exchanges_mirror_windows(struct http2_exchanges *all, const struct http2_peer *peer)
{
    for (struct http2_exchange *exchange = all->list; exchange; exchange = exchange->next)
        http2_stream_mirror_window(peer->is_client ? &exchange->client : &exchange->server);
}

bool http2_exchanges_have_output(const struct http2_exchanges *all, const struct http2_peer *peer)
{
    for (const struct http2_exchange *exchange = all->list; exchange; exchange = exchange->next)
        if (http2_stream_has_output(peer->is_client ? &exchange->client : &exchange->server))
            return true;
    return false;
}

static bool is_waiting(const struct http2_exchange *exchange)
{
    return exchange->state == EXCHANGE_HOLDING || exchange->state == EXCHANGE_ASKING ||
           exchange->state == EXCHANGE_DIALLING || exchange->is_paused;
}

bool http2_exchanges_are_waiting(const struct http2_exchanges *all)
{
    for (const struct http2_exchange *exchange = all->list; exchange; exchange = exchange->next)
        if (is_waiting(exchange))
            return true;
    return false;
}

void http2_exchanges_end_requests(struct http2_exchanges *all)
{
    for (struct http2_exchange *exchange = all->list; exchange; exchange = exchange->next)
        if (exchange->state == EXCHANGE_NEW || is_waiting(exchange) ||
            (exchange->state == EXCHANGE_OPEN && exchange->server.id &&
             !exchange->server.is_ending))
            http2_exchange_abandon(exchange, NGHTTP2_CANCEL);
}

void http2_exchanges_lose_server(struct http2_exchanges *all)
{
    struct http2_exchange *exchange, *next;

    DL_FOREACH_SAFE(all->list, exchange, next) {
        const bool was_open = exchange->server.id && exchange->state == EXCHANGE_OPEN;

        if (exchange->server.id)
            http2_stream_on_closed(&exchange->server);
        if (was_open && (exchange->has_reply_ended || exchange->is_paused))
            http2_down_take_reset(exchange, exchange->has_reply_ended ? NGHTTP2_NO_ERROR
                                                                      : NGHTTP2_INTERNAL_ERROR);
        else if (was_open && all->failure && !exchange->request.status)
            http2_exchange_refuse(exchange, all->failure);
        http2_exchange_free_if_closed(exchange);
    }
}

void http2_exchanges_gain_server(struct http2_exchanges *all, const struct refusal *refusal)
{
    all->wants_server = false;
    for (struct http2_exchange *exchange = all->list; exchange; exchange = exchange->next) {
        if (exchange->state == EXCHANGE_DIALLING && refusal)
            http2_exchange_refuse(exchange, refusal);
        else if (exchange->state == EXCHANGE_DIALLING)
            http2_up_send(exchange);
    }
}

void http2_exchanges_reset_unanswered(struct http2_exchanges *all)
{
    for (struct http2_exchange *exchange = all->list; exchange; exchange = exchange->next) {
        if (exchange->client.is_ending || exchange->client.wants_reset ||
            exchange->has_reply_ended || is_waiting(exchange))
            continue;
        if (exchange->state == EXCHANGE_NEW)
            http2_exchange_abandon(exchange, NGHTTP2_REFUSED_STREAM);
        else
            http2_down_take_reset(exchange, NGHTTP2_INTERNAL_ERROR);
    }
}

void http2_exchanges_clear(struct http2_exchanges *all)
{
    struct http2_exchange *exchange, *next;

    DL_FOREACH_SAFE(all->list, exchange, next) {
        http2_stream_on_closed(&exchange->client);
        http2_stream_on_closed(&exchange->server);
        http2_exchange_free_if_closed(exchange);
    }
}
