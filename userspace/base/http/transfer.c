/* Requests on an event loop. Handlers run from a transfer's own event, never inside libcurl. */
#include <utlist.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/http/message.h"

#define MAX_KEPT_CONNECTIONS 6L

struct http_client {
    struct event_base *loop;
    CURLM *multi;
    CURLSH *blocking; /* the connections of http_client_call() */
    struct event *timer;
    struct http_transfer *transfers;
};

struct http_transfer {
    struct http_client *client;
    struct http_handler handler;
    struct http_message message;
    bool has_ended;
    CURLcode code;
    int result; /* negative if it never started */
    struct error error;
    struct http_transfer *prev, *next;
};

static void advance(struct http_client *client, curl_socket_t socket, int readiness)
{
    int count;

    curl_multi_socket_action(client->multi, socket, readiness, &count);
    for (const CURLMsg *news; (news = curl_multi_info_read(client->multi, &count));) {
        char *owner = NULL;

        curl_easy_getinfo(news->easy_handle, CURLINFO_PRIVATE, &owner);

        struct http_transfer *transfer = (struct http_transfer *)owner;
        transfer->code = news->data.result;
        transfer->has_ended = true;
        event_active(transfer->message.wake, 0, 0);
    }
}

static void on_socket(evutil_socket_t socket, short what, void *context)
{
    advance(context, socket,
            (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static void on_timer(evutil_socket_t socket, short what, void *context)
{
    (void)socket, (void)what;
    advance(context, CURL_SOCKET_TIMEOUT, 0);
}

static int watch_socket(CURL *easy, curl_socket_t socket, int what, void *context, void *earlier)
{
    struct http_client *client = context;
    struct event *event = NULL;

    (void)easy;
    if (earlier)
        event_free(earlier);
    if (what != CURL_POLL_REMOVE) {
        const int wanted =
            (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0);

        event = event_new(client->loop, socket, (short)(wanted | EV_PERSIST), on_socket, client);
        event_add(event, NULL);
    }
    curl_multi_assign(client->multi, socket, event);
    return 0;
}

static int set_timer(CURLM *multi, long milliseconds, void *context)
{
    const struct http_client *client = context;
    const struct timeval delay = clock_timeval((uint64_t)milliseconds * NS_PER_MS);

    (void)multi;
    return milliseconds < 0 ? evtimer_del(client->timer) : evtimer_add(client->timer, &delay);
}

int http_client_open(struct event_base *loop, struct http_client **out, struct error *error)
{
    CURLM *multi = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ? curl_multi_init() : NULL;

    if (!multi)
        return error_set(error, -ENOMEM, "cannot initialise libcurl");

    struct http_client *client = xcalloc(1, sizeof(*client));
    client->loop = loop;
    client->multi = multi;
    client->blocking = curl_share_init();
    curl_share_setopt(client->blocking, CURLSHOPT_SHARE, CURL_LOCK_DATA_CONNECT);
    client->timer = evtimer_new(loop, on_timer, client);
    curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, MAX_KEPT_CONNECTIONS);
    curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(multi, CURLMOPT_SOCKETDATA, client);
    curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(multi, CURLMOPT_TIMERDATA, client);
    *out = client;
    return 0;
}

void http_client_close(struct http_client *client)
{
    struct http_transfer *transfer, *following;

    if (!client)
        return;
    DL_FOREACH_SAFE(client->transfers, transfer, following)
        http_cancel(transfer);
    curl_multi_cleanup(client->multi);
    curl_share_cleanup(client->blocking);
    event_free(client->timer);
    free(client);
}

int http_client_call(struct http_client *client, const struct http_request *request,
                     struct http_response *response, struct error *error)
{
    CLEANUP(http_message_clear) struct http_message message = {0};
    const int result = http_message_prepare(&message, request, error);

    if (result < 0)
        return result;
    curl_easy_setopt(message.easy, CURLOPT_SHARE, client->blocking);
    return http_message_finish(&message, curl_easy_perform(message.easy), response, error);
}

static void finish(struct http_transfer *transfer)
{
    CLEANUP(http_response_clear) struct http_response response = {0};
    const struct http_handler handler = transfer->handler;
    struct error error = transfer->error;
    int result = transfer->result;

    if (result == 0)
        result = http_message_finish(&transfer->message, transfer->code, &response, &error);
    http_cancel(transfer);
    handler.done(handler.context, result, &response, &error);
}

/* Makes one call at a time, as the last thing that it does: the handler may free the transfer. */
static void on_wake(evutil_socket_t socket, short what, void *context)
{
    struct http_transfer *transfer = context;
    struct http_handler *handler = &transfer->handler;
    const struct http_message *message = &transfer->message;
    AUTO_FREE char *line = NULL;

    (void)socket, (void)what;
    if (message->is_open && handler->opened) {
        event_active(message->wake, 0, 0);
        TAKE_PTR(handler->opened)(handler->context);
        return;
    }
    if (message->is_open && handler->line)
        line = evbuffer_readln(message->received, NULL, EVBUFFER_EOL_CRLF);
    if (line) {
        event_active(message->wake, 0, 0);
        handler->line(handler->context, line);
    } else if (transfer->has_ended) {
        finish(transfer);
    }
}

struct http_transfer *http_start(struct http_client *client, const struct http_request *request,
                                 const struct http_handler *handler)
{
    struct http_transfer *transfer = xcalloc(1, sizeof(*transfer));
    struct http_message *message = &transfer->message;

    transfer->client = client;
    transfer->handler = *handler;
    message->wake = event_new(client->loop, -1, 0, on_wake, transfer);
    DL_APPEND(client->transfers, transfer);
    transfer->result = http_message_prepare(message, request, &transfer->error);
    if (transfer->result == 0) {
        curl_easy_setopt(message->easy, CURLOPT_PRIVATE, transfer);
        if (curl_multi_add_handle(client->multi, message->easy) != CURLM_OK)
            transfer->result = error_set(&transfer->error, -ENOMEM, "cannot start a request");
    }
    if (transfer->result < 0) {
        transfer->has_ended = true;
        event_active(message->wake, 0, 0);
    }
    return transfer;
}

void http_cancel(struct http_transfer *transfer)
{
    if (!transfer)
        return;
    if (transfer->result == 0)
        curl_multi_remove_handle(transfer->client->multi, transfer->message.easy);
    event_free(transfer->message.wake);
    http_message_clear(&transfer->message);
    DL_DELETE(transfer->client->transfers, transfer);
    free(transfer);
}
