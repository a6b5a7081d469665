#include "workers/relay/http2_exchange.h"

#include <string.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "workers/relay/http2_refusal.h"

#define MAX_HEAD_BYTES (16 << 20) /* of all the exchanges of a connection */
#define FIELD_OVERHEAD 128

#define EXCHANGE_OF(pointer, member)                                                               \
    ((struct http2_exchange *)((char *)(pointer)-offsetof(struct http2_exchange, member)))

enum exchange_state {
    EXCHANGE_HELD, /* until it shows whether it has a body */
    EXCHANGE_OPEN,
    EXCHANGE_OVER, /* the relay has ended it, and nothing more passes */
};

struct http2_exchange {
    struct http2_exchanges *all;
    struct http2_exchange *prev, *next;
    struct http2_stream client, server;
    struct gate_request request;
    enum exchange_state state;

    struct http2_head held;
    struct event *hold_timer;

    int64_t length_left; /* of the request's body, or -1 */
    size_t head_bytes;
    bool is_grpc, is_finished;
    char *location;
    char texts[]; /* the method and the path */
};

static const struct http2_fault WRONG_LENGTH = {REASON_MALFORMED, 400,
                                                "the body's length is not its Content-Length"};
static const struct http2_fault NO_ROOM = {
    REASON_NO_RESOURCES, 431, "the open requests of this connection have too many header fields"};

static struct http2_exchange *exchange_of(struct http2_stream *stream)
{
    return stream->peer->is_client ? EXCHANGE_OF(stream, client) : EXCHANGE_OF(stream, server);
}

static void stop_holding(struct http2_exchange *exchange)
{
    if (!exchange->hold_timer)
        return;
    event_free(TAKE_PTR(exchange->hold_timer));
    http2_head_clear(&exchange->held);
}

static void finish(struct http2_exchange *exchange)
{
    exchange->state = EXCHANGE_OVER;
    stop_holding(exchange);
    if (!TAKE(exchange->is_finished, true))
        gate_finish(&exchange->request);
}

static void free_if_closed(struct http2_exchange *exchange)
{
    struct http2_exchanges *all = exchange->all;

    if (exchange->client.id || exchange->server.id)
        return;
    finish(exchange);
    DL_DELETE(all->list, exchange);
    all->count--;
    all->head_bytes -= exchange->head_bytes;
    free(exchange->location);
    free(exchange);
}

static void abandon(struct http2_exchange *exchange, uint32_t code)
{
    http2_stream_reset(&exchange->server, NGHTTP2_CANCEL);
    http2_stream_reset(&exchange->client, code);
    finish(exchange);
}

static void refuse(struct http2_exchange *exchange, const struct refusal *refusal)
{
    const char *method = exchange->request.method;

    if (exchange->request.status) {
        abandon(exchange, NGHTTP2_CANCEL);
        return;
    }
    http2_stream_reset(&exchange->server, NGHTTP2_CANCEL);
    if (exchange->is_grpc)
        http2_refuse_call(&exchange->client, refusal);
    else
        http2_refuse(&exchange->client, refusal, method && strcmp(method, "HEAD") == 0);
    /* A reset would stop an upload sooner, but curl would then show an error and not the reply. */
    exchange->client.discards_input = true;
    exchange->request.status = refusal->status;
    exchange->all->has_refused = true;
    finish(exchange);
}

static void reject(struct http2_exchange *exchange, struct http2_fault fault)
{
    struct refusal refusal;

    gate_reject(&exchange->request, fault.reason, fault.status, fault.why, &refusal);
    refuse(exchange, &refusal);
}

static void blame_server(struct http2_exchange *exchange, const char *why)
{
    struct refusal refusal;

    refusal_set(&refusal, 502, "bad-reply", "%s sent %s.", exchange->all->site.name, why);
    if (exchange->request.status)
        abandon(exchange, NGHTTP2_INTERNAL_ERROR);
    else
        refuse(exchange, &refusal);
}

static void cut(struct gate_request *request)
{
    struct http2_exchange *exchange = EXCHANGE_OF(request, request);

    abandon(exchange, NGHTTP2_CANCEL);
    stream_wake(exchange->all->client.stream);
}

/* Whether the connection has room for it. */
static bool charge(struct http2_exchange *exchange, const struct http2_head *head)
{
    const size_t bytes = head->bytes + head->count * FIELD_OVERHEAD;

    exchange->head_bytes += bytes;
    exchange->all->head_bytes += bytes;
    return exchange->all->head_bytes <= MAX_HEAD_BYTES;
}

static void judge(struct http2_exchange *exchange, const struct http2_head *head, bool is_last)
{
    const struct http2_exchanges *all = exchange->all;
    struct refusal refusal;

    /* The client tries again on a new connection, and is judged there. */
    if (!all->failure &&
        (!all->server.session || !nghttp2_session_check_request_allowed(all->server.session))) {
        abandon(exchange, NGHTTP2_REFUSED_STREAM);
    } else if (!gate_admit(&exchange->request, head->bytes, &refusal)) {
        refuse(exchange, &refusal);
    } else if (all->failure) {
        refuse(exchange, all->failure);
    } else {
        exchange->state = EXCHANGE_OPEN;
        http2_stream_send_head(&exchange->server, head->fields, head->count, is_last);
    }
}

static void release(struct http2_exchange *exchange, bool has_body, bool is_last)
{
    exchange->request.has_body = has_body;
    judge(exchange, &exchange->held, is_last);
    stop_holding(exchange);
}

/* A client may wait for the reply before it ends its request, and could then send anything. */
static void on_held_too_long(evutil_socket_t fd, short what, void *context)
{
    struct http2_exchange *exchange = context;

    (void)fd, (void)what;
    release(exchange, true, false);
    stream_wake(exchange->all->client.stream);
}

static void hold(struct http2_exchange *exchange, struct http2_head *head)
{
    exchange->held = TAKE(*head, (struct http2_head){0});
    exchange->hold_timer = evtimer_new(gate_loop(), on_held_too_long, exchange);
    if (!exchange->hold_timer)
        abort();
    evtimer_add(exchange->hold_timer, &(struct timeval){.tv_sec = 1});
}

static struct http2_exchange *add_exchange(struct http2_exchanges *all, int32_t id,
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

/* Some clients end even these with an empty DATA frame, and `read` admits them only with no body.
 */
static bool seldom_has_body(const char *method)
{
    return strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0 ||
           strcmp(method, "OPTIONS") == 0;
}

void http2_exchange_start(struct http2_exchanges *all, int32_t id, struct http2_head *head,
                          bool is_last)
{
    struct gate_request notes = {.site = &all->site, .cut = cut};
    struct http2_request request;

    /* Twice the client's limit, since a stream that it has reset may still wait for the server. */
    if (all->count >= (size_t)2 * HTTP2_MAX_STREAMS) {
        nghttp2_submit_rst_stream(all->client.session, NGHTTP2_FLAG_NONE, id,
                                  NGHTTP2_REFUSED_STREAM);
        return;
    }

    struct http2_fault fault = http2_read_request(head, &request, &notes);
    if (all->head_bytes > MAX_HEAD_BYTES) {
        request.method = request.path = NULL;
        fault = NO_ROOM;
    }

    struct http2_exchange *exchange = add_exchange(all, id, &request, &notes);
    if (!charge(exchange, head))
        fault = NO_ROOM;
    if (fault.why) {
        reject(exchange, fault);
    } else if (request.protocol && !all->client.settings.has_connect) {
        reject(exchange, (struct http2_fault){REASON_MALFORMED, 400,
                                              "the server offers no WebSockets over HTTP/2"});
    } else if (is_last && request.length > 0) {
        reject(exchange, WRONG_LENGTH);
    } else if (!is_last && request.length < 0 && seldom_has_body(request.method)) {
        hold(exchange, head);
    } else {
        exchange->request.has_body = !is_last && request.length != 0 && !request.protocol;
        judge(exchange, head, is_last);
    }
}

/* Whether the exchange goes on. */
static bool count_sent(struct http2_exchange *exchange, size_t size)
{
    struct refusal refusal;

    if (exchange->state == EXCHANGE_HELD)
        release(exchange, true, false);
    if (exchange->state == EXCHANGE_OPEN && exchange->server.id &&
        !gate_send(&exchange->request, size, &refusal))
        refuse(exchange, &refusal);
    return exchange->state == EXCHANGE_OPEN;
}

static void take_request_trailers(struct http2_exchange *exchange, struct http2_head *head,
                                  bool is_last)
{
    const struct http2_fault fault = http2_check_trailers(head);

    if (fault.why)
        reject(exchange, fault);
    else if (!is_last)
        reject(exchange,
               (struct http2_fault){REASON_MALFORMED, 400, "the trailers do not end the request"});
    else if (exchange->length_left > 0)
        reject(exchange, WRONG_LENGTH);
    else if (!charge(exchange, head))
        reject(exchange, NO_ROOM);
    else if (head->count == 0)
        http2_exchange_take_end(&exchange->client);
    else if (count_sent(exchange, head->bytes))
        http2_stream_end(&exchange->server, head);
}

/* The client checks the fields of a reply, as strictly as it would with no relay. */
static void take_reply_head(struct http2_exchange *exchange, struct http2_head *head, bool is_last)
{
    const unsigned status = http2_head_status(head);

    if (head->is_too_large ||
        ((exchange->request.status || status >= 200) && !charge(exchange, head))) {
        blame_server(exchange, "header fields that are too large, or too many");
    } else if (exchange->request.status) {
        if (is_last)
            http2_stream_end(&exchange->client, head);
        else
            blame_server(exchange, "trailers that do not end the reply");
    } else if (status == 0 || (status < 200 && is_last)) {
        blame_server(exchange, "a reply with no valid status");
    } else {
        if (status >= 200) {
            const char *location = http2_head_find(head, "location");

            exchange->request.status = status;
            exchange->request.location = exchange->location = location ? xstrdup(location) : NULL;
        }
        http2_stream_send_head(&exchange->client, head->fields, head->count, is_last);
    }
}

void http2_exchange_take_head(struct http2_stream *from, struct http2_head *head, bool is_last)
{
    struct http2_exchange *exchange = exchange_of(from);

    if (exchange->state == EXCHANGE_OVER)
        return;
    if (from == &exchange->client)
        take_request_trailers(exchange, head, is_last);
    else
        take_reply_head(exchange, head, is_last);
}

void http2_exchange_take_data(struct http2_stream *from, const uint8_t *data, size_t size)
{
    struct http2_exchange *exchange = exchange_of(from);

    if (from->discards_input)
        http2_stream_mirror_window(from);
    if (exchange->state == EXCHANGE_OVER || size == 0)
        return;
    if (from == &exchange->server) {
        if (!exchange->request.status) {
            blame_server(exchange, "a body before its status");
            return;
        }
        exchange->request.received_bytes += size;
        http2_stream_lend(&exchange->client, data, size);
    } else if (exchange->length_left >= 0 && size > (uint64_t)exchange->length_left) {
        /* A server that passes it on in HTTP/1.1 could read the rest as another request. */
        reject(exchange, WRONG_LENGTH);
    } else if (count_sent(exchange, size)) {
        if (exchange->length_left > 0)
            exchange->length_left -= (int64_t)size;
        http2_stream_lend(&exchange->server, data, size);
    }
}

void http2_exchange_take_end(struct http2_stream *from)
{
    struct http2_exchange *exchange = exchange_of(from);

    if (exchange->state == EXCHANGE_OVER)
        return;
    if (exchange->state == EXCHANGE_HELD)
        release(exchange, false, true);
    else if (from == &exchange->client && exchange->length_left > 0)
        reject(exchange, WRONG_LENGTH);
    else if (from == &exchange->server && !exchange->request.status)
        blame_server(exchange, "a body before its status");
    else
        http2_stream_end(from->other, NULL);
}

void http2_exchange_on_closed(struct http2_stream *stream, uint32_t code)
{
    struct http2_exchange *exchange = exchange_of(stream);
    const bool is_whole = code == NGHTTP2_NO_ERROR && stream->has_ended && stream->other->is_ending;

    http2_stream_on_closed(stream);
    if (exchange->state == EXCHANGE_OVER || is_whole) {
        /* The other stream ends by itself. */
    } else if (stream == &exchange->server) {
        http2_stream_reset_later(&exchange->client, code);
    } else {
        http2_stream_reset(&exchange->server,
                           code <= NGHTTP2_HTTP_1_1_REQUIRED ? code : NGHTTP2_INTERNAL_ERROR);
        finish(exchange);
    }
    free_if_closed(exchange);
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

void http2_exchanges_end_requests(struct http2_exchanges *all)
{
    for (struct http2_exchange *exchange = all->list; exchange; exchange = exchange->next)
        if (exchange->state == EXCHANGE_HELD ||
            (exchange->state == EXCHANGE_OPEN && exchange->server.id &&
             !exchange->server.is_ending))
            abandon(exchange, NGHTTP2_CANCEL);
}

void http2_exchanges_lose_server(struct http2_exchanges *all)
{
    struct http2_exchange *exchange, *next;

    DL_FOREACH_SAFE(all->list, exchange, next) {
        const bool was_open = exchange->server.id && exchange->state == EXCHANGE_OPEN;

        http2_stream_on_closed(&exchange->server);
        if (was_open && exchange->client.is_ending)
            http2_stream_reset_later(&exchange->client, NGHTTP2_NO_ERROR);
        else if (was_open && all->failure && !exchange->request.status)
            refuse(exchange, all->failure);
        free_if_closed(exchange);
    }
}

void http2_exchanges_reset_unanswered(struct http2_exchanges *all)
{
    for (struct http2_exchange *exchange = all->list; exchange; exchange = exchange->next)
        if (!exchange->client.is_ending && !exchange->client.wants_reset)
            http2_stream_reset_later(&exchange->client, NGHTTP2_INTERNAL_ERROR);
}

void http2_exchanges_clear(struct http2_exchanges *all)
{
    struct http2_exchange *exchange, *next;

    DL_FOREACH_SAFE(all->list, exchange, next) {
        http2_stream_on_closed(&exchange->client);
        http2_stream_on_closed(&exchange->server);
        free_if_closed(exchange);
    }
}
