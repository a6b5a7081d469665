#include "workers/relay/http2_up.h"

#include <string.h>

#include "base/cleanup.h"
#include "workers/relay/fields.h"

static const struct http2_fault WRONG_LENGTH = {REASON_MALFORMED, 400,
                                                "the body's length is not its Content-Length"};
static const struct http2_fault NO_ROOM = {
    REASON_NO_RESOURCES, 431, "the open requests of this connection have too many header fields"};

static bool takes_requests(const struct http2_peer *server)
{
    return server->session && nghttp2_session_check_request_allowed(server->session);
}

static bool may_send(struct http2_exchange *exchange, struct span bytes)
{
    struct refusal refusal;

    if (exchange->server.id && !gate_send(&exchange->request, bytes, &refusal))
        http2_exchange_refuse(exchange, &refusal);
    return exchange->state == EXCHANGE_OPEN;
}

void http2_up_catch_up(struct http2_exchange *exchange)
{
    const struct span late = {buffer_data(&exchange->late), buffer_size(&exchange->late)};

    http2_stream_set_unfiltered(&exchange->server, 0);
    if (late.size && !may_send(exchange, late))
        return;
    http2_stream_write(&exchange->server, late.data, late.size);
    buffer_clear(&exchange->late);
    if (exchange->has_request_ended)
        http2_stream_end(&exchange->server, NULL);
    else
        http2_stream_mirror_window(&exchange->client);
}

static void send_request(struct http2_exchange *exchange, const struct http2_head *head)
{
    const struct span held = gate_held(&exchange->request);
    const bool is_last = exchange->has_request_ended && !held.size && !buffer_size(&exchange->late);

    exchange->state = EXCHANGE_OPEN;
    http2_stream_pass_head(&exchange->server, head, exchange->request.edits, is_last);
    http2_stream_write(&exchange->server, held.data, held.size);
    gate_sent_held(&exchange->request);
    if (!is_last)
        http2_up_catch_up(exchange);
}

void http2_up_send(struct http2_exchange *exchange)
{
    struct http2_exchanges *all = exchange->all;

    exchange->client.holds_input = false;
    if (takes_requests(&all->server)) {
        send_request(exchange, &exchange->head);
    } else {
        exchange->state = EXCHANGE_DIALLING;
        all->wants_server = true;
    }
}

static void hold(struct http2_exchange *exchange)
{
    static const nghttp2_nv go_on = {(uint8_t *)":status", (uint8_t *)"100", 7, 3, 0};

    if (exchange->state != EXCHANGE_HOLDING && http2_head_find(&exchange->head, "expect"))
        http2_stream_send_head(&exchange->client, &go_on, 1, false);
    exchange->state = EXCHANGE_HOLDING;
    exchange->client.holds_input = true;
    http2_stream_mirror_window(&exchange->client);
}

/* For one that has its head. */
static void follow(struct http2_exchange *exchange, enum gate_step step,
                   const struct refusal *refusal)
{
    switch (step) {
    case GATE_REFUSED:
        http2_exchange_refuse(exchange, refusal);
        break;
    case GATE_GOES:
        http2_up_send(exchange);
        break;
    case GATE_NEEDS_BODY:
        hold(exchange);
        break;
    case GATE_WAITS:
        exchange->state = EXCHANGE_ASKING;
        break;
    }
}

static void on_resumed(struct gate_request *request, const struct refusal *refusal)
{
    struct http2_exchange *exchange = EXCHANGE_OF(request, request);

    follow(exchange, refusal ? GATE_REFUSED : GATE_GOES, refusal);
    stream_wake(exchange->all->client.stream);
}

static void on_cut(struct gate_request *request)
{
    struct http2_exchange *exchange = EXCHANGE_OF(request, request);

    http2_exchange_abandon(exchange, NGHTTP2_CANCEL);
    stream_wake(exchange->all->client.stream);
}

static void keep_head(struct http2_exchange *exchange, struct http2_head *head)
{
    if (head != &exchange->head)
        exchange->head = TAKE(*head, (struct http2_head){0});
}

static void judge(struct http2_exchange *exchange, struct http2_head *head)
{
    const struct http2_exchanges *all = exchange->all;
    struct refusal refusal;

    /* The client tries again on a new connection, and is judged there. */
    if (!all->failure && !takes_requests(&all->server)) {
        http2_exchange_abandon(exchange, NGHTTP2_REFUSED_STREAM);
        return;
    }
    exchange->request.head = http2_head_view(head);

    const enum gate_step step = gate_admit(&exchange->request, head->bytes, &refusal);

    if (step == GATE_GOES && all->failure) {
        http2_exchange_refuse(exchange, all->failure);
    } else if (step == GATE_GOES && !exchange->request.may_repeat) {
        send_request(exchange, head);
    } else {
        keep_head(exchange, head);
        follow(exchange, step, &refusal);
    }
}

static void judge_new(struct http2_exchange *exchange, bool has_body)
{
    event_free(TAKE_PTR(exchange->new_timer));
    exchange->request.has_body = has_body;
    judge(exchange, &exchange->head);
}

/* A client may wait for the reply before it ends its request, and could then send anything. */
static void on_new_too_long(evutil_socket_t fd, short what, void *context)
{
    struct http2_exchange *exchange = context;

    (void)fd, (void)what;
    judge_new(exchange, true);
    stream_wake(exchange->all->client.stream);
}

static void await_sign_of_body(struct http2_exchange *exchange, struct http2_head *head)
{
    keep_head(exchange, head);
    exchange->new_timer = evtimer_new(gate_loop(), on_new_too_long, exchange);
    if (!exchange->new_timer)
        abort();
    evtimer_add(exchange->new_timer, &(struct timeval){.tv_sec = 1});
}

/* Some clients end even these with an empty DATA frame, and `read` admits them only with no body.
 */
static bool seldom_has_body(const char *method)
{
    return strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0 ||
           strcmp(method, "OPTIONS") == 0;
}

void http2_up_start(struct http2_exchanges *all, int32_t id, struct http2_head *head, bool is_last)
{
    struct gate_request notes = {.site = &all->site, .cut = on_cut, .resume = on_resumed};
    struct http2_request request;

    /* Twice the client's limit, since a stream that it has reset may still wait for the server. */
    if (all->count >= (size_t)2 * HTTP2_MAX_STREAMS) {
        nghttp2_submit_rst_stream(all->client.session, NGHTTP2_FLAG_NONE, id,
                                  NGHTTP2_REFUSED_STREAM);
        return;
    }

    struct http2_fault fault = http2_read_request(head, &request, &notes);
    if (all->head_bytes > HTTP2_MAX_HEAD_BYTES) {
        request.method = request.path = NULL;
        fault = NO_ROOM;
    }

    struct http2_exchange *exchange = http2_exchange_add(all, id, &request, &notes);

    exchange->has_request_ended = is_last;
    if (!http2_exchange_charge(exchange, head))
        fault = NO_ROOM;
    if (fault.why) {
        http2_exchange_reject(exchange, fault);
    } else if (request.protocol && !all->client.settings.has_connect) {
        http2_exchange_reject(exchange,
                              (struct http2_fault){REASON_MALFORMED, 400,
                                                   "the server offers no WebSockets over HTTP/2"});
    } else if (is_last && request.length > 0) {
        http2_exchange_reject(exchange, WRONG_LENGTH);
    } else if (!is_last && request.length < 0 && seldom_has_body(request.method)) {
        await_sign_of_body(exchange, head);
    } else {
        exchange->request.has_body = !is_last && request.length != 0 && !request.protocol;
        judge(exchange, head);
    }
}

static void give_to_gate(struct http2_exchange *exchange, struct span bytes, bool is_last)
{
    struct refusal refusal;

    follow(exchange, gate_take_body(&exchange->request, bytes, is_last, &refusal), &refusal);
}

void http2_up_take_data(struct http2_exchange *exchange, struct span bytes)
{
    /* A server that passes it on in HTTP/1.1 could read the rest as another request. */
    if (exchange->length_left >= 0 && bytes.size > (uint64_t)exchange->length_left) {
        http2_exchange_reject(exchange, WRONG_LENGTH);
        return;
    }
    if (exchange->length_left > 0)
        exchange->length_left -= (int64_t)bytes.size;
    if (exchange->state == EXCHANGE_NEW)
        judge_new(exchange, true);
    if (exchange->state == EXCHANGE_HOLDING) {
        give_to_gate(exchange, bytes, false);
    } else if (exchange->state == EXCHANGE_ASKING) {
        http2_exchange_reject(
            exchange,
            (struct http2_fault){REASON_MALFORMED, 400, "data came before the handshake's end"});
    } else if (exchange->state == EXCHANGE_DIALLING || exchange->is_paused) {
        buffer_append(&exchange->late, bytes.data, bytes.size);
        http2_stream_set_unfiltered(&exchange->server, buffer_size(&exchange->late));
    } else if (exchange->state == EXCHANGE_OPEN && may_send(exchange, bytes)) {
        http2_stream_lend(&exchange->server, (const uint8_t *)bytes.data, bytes.size);
    }
}

void http2_up_take_end(struct http2_exchange *exchange)
{
    exchange->has_request_ended = true;
    if (exchange->state == EXCHANGE_NEW)
        judge_new(exchange, false);
    else if (exchange->length_left > 0)
        http2_exchange_reject(exchange, WRONG_LENGTH);
    else if (exchange->state == EXCHANGE_HOLDING)
        give_to_gate(exchange, (struct span){0}, true);
    else if (exchange->state == EXCHANGE_OPEN && !exchange->is_paused)
        http2_stream_end(&exchange->server, NULL);
}

static struct http2_fault check_trailers(struct http2_exchange *exchange,
                                         const struct http2_head *head, bool is_last)
{
    const struct http2_fault fault = http2_check_trailers(head);

    if (fault.why)
        return fault;
    if (!is_last)
        return (struct http2_fault){REASON_MALFORMED, 400, "the trailers do not end the request"};
    if (exchange->length_left > 0)
        return WRONG_LENGTH;
    return http2_exchange_charge(exchange, head) ? (struct http2_fault){0} : NO_ROOM;
}

void http2_up_take_trailers(struct http2_exchange *exchange, struct http2_head *head, bool is_last)
{
    const struct http2_fault fault = check_trailers(exchange, head, is_last);

    if (fault.why) {
        http2_exchange_reject(exchange, fault);
        return;
    }
    if (head->count == 0) {
        http2_up_take_end(exchange);
        return;
    }
    if (exchange->state == EXCHANGE_NEW)
        judge_new(exchange, true);
    if (exchange->state == EXCHANGE_OVER)
        return;
    if (exchange->request.refuses_trailers)
        http2_exchange_reject(exchange,
                              (struct http2_fault){REASON_MALFORMED, 400, WHY_NO_TRAILERS});
    else if (may_send(exchange, (struct span){NULL, head->bytes}))
        http2_stream_end(&exchange->server, head);
}
