#include "workers/relay/http2_down.h"

#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "workers/relay/http2_up.h"
#include "workers/relay/reply_filter.h"

#define FILTERED_AHEAD ((size_t)64 * 1024) /* of the client's stream */

static void blame_server(struct http2_exchange *exchange, const char *why)
{
    struct refusal refusal;

    refusal_set(&refusal, 502, "bad-reply", "%s sent %s.", exchange->all->site.name, why);
    if (exchange->request.status)
        http2_exchange_abandon(exchange, NGHTTP2_INTERNAL_ERROR);
    else
        http2_exchange_refuse(exchange, &refusal);
}

/* HPACK's table shares these texts, and every other reply of this host is scrubbed too. */
static void scrub(const struct http2_head *head)
{
    for (size_t i = 0; i < 2 * head->count; i++) {
        const nghttp2_vec text = nghttp2_rcbuf_get_buf(head->texts[i]);

        if (!nghttp2_rcbuf_is_static(head->texts[i]))
            gate_scrub((char *)text.base, text.len);
    }
}

static void send_end(struct http2_exchange *exchange)
{
    http2_stream_end(&exchange->client, &exchange->reply_head);
    if (TAKE(exchange->owes_reset, false))
        http2_stream_reset_later(&exchange->client, exchange->reset_code);
}

/* `input` is what the server's stream lends until its next read, or is empty. */
static void filter(struct http2_exchange *exchange, struct span input)
{
    struct http2_stream *client = &exchange->client;
    enum filter_output output = FILTER_DATA;
    struct span bytes;

    /* Lending sends frames, and each of those asks for more. */
    exchange->is_filtering = true;
    if (input.size)
        reply_filter_push(exchange->filter, input);
    while (output == FILTER_DATA && http2_stream_waiting(client) < FILTERED_AHEAD) {
        output = reply_filter_pull(exchange->filter, &bytes);
        if (output == FILTER_DATA && (uintptr_t)bytes.data - (uintptr_t)input.data < input.size)
            http2_stream_lend(client, (const uint8_t *)bytes.data, bytes.size);
        else if (output == FILTER_DATA)
            http2_stream_write(client, bytes.data, bytes.size);
        if (!exchange->filter)
            return;
    }
    exchange->is_filtering = false;
    reply_filter_settle(exchange->filter);
    http2_stream_set_unfiltered(client, reply_filter_backlog(exchange->filter));
    if (output == FILTER_FAILED) {
        http2_exchange_abandon(exchange, NGHTTP2_INTERNAL_ERROR);
    } else if (output == FILTER_ENDED) {
        reply_filter_free(TAKE_PTR(exchange->filter));
        send_end(exchange);
    } else if (!http2_stream_waiting(client)) {
        http2_stream_mirror_window(&exchange->server); /* no frame will be sent, to do that */
    }
}

void http2_down_pump(struct http2_exchange *exchange)
{
    if (exchange->filter && !exchange->is_filtering)
        filter(exchange, (struct span){0});
}

static void send_final(struct http2_exchange *exchange, const struct http2_head *head, bool is_last)
{
    struct gate_request *request = &exchange->request;
    const unsigned status = http2_head_status(head);
    const struct head view = http2_head_view(head);
    const bool is_upgraded = request->is_upgrade && status < 300;
    struct gate_reply reply = {0};
    const char *why = gate_open_reply(request, &view,
                                      is_last       ? PAYLOAD_NONE
                                      : is_upgraded ? PAYLOAD_UPGRADED
                                                    : PAYLOAD_BODY,
                                      &reply);

    if (why) {
        blame_server(exchange, why);
        return;
    }

    const char *location = http2_head_find(head, "location");

    request->status = status;
    request->location = exchange->location = location ? xstrdup(location) : NULL;
    exchange->filter = reply.filter;
    http2_stream_pass_head(&exchange->client, head, &reply.edits, is_last);
    head_edits_clear(&reply.edits);
}

static void send_end_when_filtered(struct http2_exchange *exchange)
{
    if (!exchange->filter) {
        send_end(exchange);
        return;
    }
    reply_filter_end(exchange->filter);
    http2_down_pump(exchange);
}

/* The 401 stands. Any trailers of it are left out. */
static void end_pause(struct http2_exchange *exchange, const struct http2_head *head,
                      struct span body)
{
    send_final(exchange, head, false);
    if (exchange->state == EXCHANGE_OPEN && exchange->filter) {
        reply_filter_push(exchange->filter, body);
        http2_down_pump(exchange);
    } else if (exchange->state == EXCHANGE_OPEN) {
        http2_stream_write(&exchange->client, body.data, body.size);
    }
    if (exchange->state == EXCHANGE_OPEN)
        http2_up_catch_up(exchange);
    if (exchange->state != EXCHANGE_OPEN)
        return;
    exchange->request.received_bytes += body.size;
    if (exchange->has_reply_ended)
        send_end_when_filtered(exchange);
    else if (TAKE(exchange->owes_reset, false))
        http2_stream_reset_later(&exchange->client, exchange->reset_code);
}

static void on_reconsidered(struct gate_request *request, bool repeats)
{
    struct http2_exchange *exchange = EXCHANGE_OF(request, request);
    CLEANUP(http2_head_clear)
    struct http2_head head = TAKE(exchange->reply_head, (struct http2_head){0});
    CLEANUP(buffer_clear) struct buffer body = TAKE(exchange->paused_body, (struct buffer){0});

    exchange->is_paused = false;
    http2_stream_set_unfiltered(&exchange->client, 0);
    if (repeats) {
        exchange->has_reply_ended = exchange->owes_reset = false;
        http2_stream_start_over(&exchange->server);
        http2_up_send(exchange);
    } else {
        end_pause(exchange, &head, (struct span){buffer_data(&body), buffer_size(&body)});
    }
    stream_wake(exchange->all->client.stream);
}

static void take_final(struct http2_exchange *exchange, struct http2_head *head, bool is_last)
{
    struct gate_request *request = &exchange->request;

    exchange->has_reply_ended = is_last;
    exchange->is_paused = http2_head_status(head) == 401 && request->may_repeat &&
                          gate_reconsider(request, on_reconsidered);
    if (exchange->is_paused)
        exchange->reply_head = TAKE(*head, (struct http2_head){0});
    else
        send_final(exchange, head, is_last);
}

/* The client checks the fields of a reply, as strictly as it would with no relay. */
void http2_down_take_head(struct http2_exchange *exchange, struct http2_head *head, bool is_last)
{
    const unsigned status = http2_head_status(head);
    const bool are_trailers = exchange->request.status || exchange->is_paused;

    if (exchange->request.is_scrubbed)
        scrub(head);
    if (head->is_too_large ||
        ((are_trailers || status >= 200) && !http2_exchange_charge(exchange, head))) {
        blame_server(exchange, "header fields that are too large, or too many");
    } else if (are_trailers && !is_last) {
        blame_server(exchange, "trailers that do not end the reply");
    } else if (are_trailers) {
        if (!exchange->is_paused)
            exchange->reply_head = TAKE(*head, (struct http2_head){0});
        http2_down_take_end(exchange);
    } else if (status == 0 || (status < 200 && is_last)) {
        blame_server(exchange, "a reply with no valid status");
    } else if (status < 200) {
        http2_stream_pass_head(&exchange->client, head, NULL, false);
    } else {
        take_final(exchange, head, is_last);
    }
}

void http2_down_take_data(struct http2_exchange *exchange, struct span bytes)
{
    if (exchange->is_paused) {
        buffer_append(&exchange->paused_body, bytes.data, bytes.size);
        http2_stream_set_unfiltered(&exchange->client, buffer_size(&exchange->paused_body));
        return;
    }
    if (!exchange->request.status) {
        blame_server(exchange, "a body before its status");
        return;
    }
    exchange->request.received_bytes += bytes.size;
    if (exchange->filter)
        filter(exchange, bytes);
    else
        http2_stream_lend(&exchange->client, (const uint8_t *)bytes.data, bytes.size);
}

void http2_down_take_end(struct http2_exchange *exchange)
{
    if (!exchange->request.status && !exchange->is_paused) {
        blame_server(exchange, "a body before its status");
        return;
    }
    exchange->has_reply_ended = true;
    if (!exchange->is_paused)
        send_end_when_filtered(exchange);
}

void http2_down_take_reset(struct http2_exchange *exchange, uint32_t code)
{
    if (exchange->is_paused || (exchange->filter && exchange->has_reply_ended)) {
        exchange->owes_reset = true;
        exchange->reset_code = code;
        return;
    }
    reply_filter_free(TAKE_PTR(exchange->filter));
    http2_stream_set_unfiltered(&exchange->client, 0);
    http2_stream_reset_later(&exchange->client, code);
}
