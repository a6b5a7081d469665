/* OTLP/HTTP: one POST for each batch. */
#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/http/http.h"
#include "events/text.h"
#include "workers/export/otlp_encode.h"

#define LOGS_PATH "/v1/logs"
#define MAX_RETRY_AFTER_SECONDS 3600

/* After an answer such as 401 or 404, which someone has to put right. */
#define MISCONFIGURED_PAUSE_NS (60 * NS_PER_SECOND)

struct otlp {
    struct sink sink;
    char *url, *ca_file, *certificate_file, *key_file;
    char *headers[OTLP_MAX_HEADERS + 2];
    long timeout_ms;
    struct event_base *loop; /* its own, which runs during a request */
    struct http_client *client;
};

struct exchange {
    struct otlp *otlp;
    size_t count;
    struct sink_receipt *receipt;
    int result;
    bool has_ended;
};

static char *copy(const char *text)
{
    return text ? xstrdup(text) : NULL;
}

/* Takes the receiver's base URL, or that of its logs. */
static char *logs_url(const char *endpoint)
{
    const char *query = endpoint + strcspn(endpoint, "?#");
    const char *end = query;

    while (end[-1] == '/')
        end--;

    const int length = (int)(end - endpoint);
    const bool is_whole = length > (int)strlen(LOGS_PATH) &&
                          strncmp(end - strlen(LOGS_PATH), LOGS_PATH, strlen(LOGS_PATH)) == 0;
    return xasprintf("%.*s%s%s", length, endpoint, is_whole ? "" : LOGS_PATH, query);
}

static struct sink *open_otlp(const struct sink_settings *settings)
{
    if (!settings->otlp_endpoint)
        return NULL;

    struct otlp *otlp = xcalloc(1, sizeof(*otlp));

    otlp->sink.batch_limit = settings->otlp_batch;
    otlp->url = logs_url(settings->otlp_endpoint);
    otlp->ca_file = copy(settings->otlp_ca_file);
    otlp->certificate_file = copy(settings->otlp_certificate_file);
    otlp->key_file = copy(settings->otlp_key_file);
    otlp->timeout_ms = (long)(settings->otlp_timeout_ns / NS_PER_MS);
    otlp->headers[0] = xstrdup("Content-Type: application/json");
    for (size_t i = 0; i < OTLP_MAX_HEADERS; i++)
        otlp->headers[i + 1] = copy(settings->otlp_headers[i]);
    return &otlp->sink;
}

static void close_otlp(struct sink *sink)
{
    struct otlp *otlp = (struct otlp *)sink;

    http_client_close(otlp->client);
    if (otlp->loop)
        event_base_free(otlp->loop);
    for (size_t i = 0; i < ARRAY_SIZE(otlp->headers); i++)
        free(otlp->headers[i]);
    free(otlp->url);
    free(otlp->ca_file);
    free(otlp->certificate_file);
    free(otlp->key_file);
    free(otlp);
}

static size_t rejected_records(const json_t *partial, size_t most)
{
    const char *text = json_text(partial, "rejectedLogRecords");
    const long long count =
        text ? strtoll(text, NULL, 10) : json_number_at(partial, "rejectedLogRecords");

    return count > 0 ? MIN((size_t)count, most) : 0;
}

static int read_response(const struct exchange *exchange, const struct http_response *response)
{
    struct sink_receipt *receipt = exchange->receipt;
    const long status = response->status;
    AUTO_JSON json_t *body = json_loadb(response->body, response->size, 0, NULL);
    const json_t *partial = json_object_get(body, "partialSuccess");
    AUTO_FREE char *why =
        text_escape(json_text(partial, "errorMessage") ?: json_text(body, "message"));

    error_set(&receipt->error, 0, "the receiver answered %ld%s%.200s", status, *why ? ": " : "",
              why);
    if (status == 413 && exchange->count > 1)
        return -E2BIG;
    if (status / 100 == 2 || status == 400 || status == 413) {
        receipt->done = exchange->count;
        receipt->refused =
            status / 100 == 2 ? rejected_records(partial, exchange->count) : exchange->count;
        return 0;
    }
    if (status == 429 || (status >= 502 && status <= 504))
        receipt->pause_ns = MIN(response->retry_after, MAX_RETRY_AFTER_SECONDS) * NS_PER_SECOND;
    else
        receipt->pause_ns = MISCONFIGURED_PAUSE_NS;
    return -EREMOTEIO;
}

static void on_done(void *context, int result, const struct http_response *response,
                    const struct error *error)
{
    struct exchange *exchange = context;

    exchange->has_ended = true;
    exchange->result = result < 0 ? error_set(&exchange->receipt->error, result, "%s", error->text)
                                  : read_response(exchange, response);
    event_base_loopbreak(exchange->otlp->loop);
}

static void on_interrupt(evutil_socket_t fd, short what, void *loop)
{
    (void)fd, (void)what;
    event_base_loopbreak(loop);
}

static int post(struct otlp *otlp, const struct sink_batch *batch, size_t count,
                struct sink_receipt *receipt)
{
    AUTO_FREE char *body = otlp_encode(batch->events, count);
    if (!body)
        return error_errno(&receipt->error, -ENOMEM, "cannot encode the events");

    const struct http_request request = {
        .url = otlp->url,
        .headers = (const char *const *)otlp->headers,
        .body = body,
        .body_size = strlen(body),
        .ca_file = otlp->ca_file,
        .certificate_file = otlp->certificate_file,
        .key_file = otlp->key_file,
        .timeout_ms = otlp->timeout_ms,
    };
    struct exchange exchange = {.otlp = otlp, .count = count, .receipt = receipt, .result = -EINTR};
    struct event *interrupt =
        event_new(otlp->loop, batch->interrupt, EV_READ, on_interrupt, otlp->loop);
    struct http_transfer *transfer = http_start(
        otlp->client, &request, &(struct http_handler){.done = on_done, .context = &exchange});

    event_add(interrupt, NULL);
    event_base_dispatch(otlp->loop);
    event_free(interrupt);
    if (!exchange.has_ended)
        http_cancel(transfer);
    return exchange.result;
}

static int send_otlp(struct sink *sink, const struct sink_batch *batch,
                     struct sink_receipt *receipt)
{
    struct otlp *otlp = (struct otlp *)sink;
    size_t count = batch->count;

    if (!otlp->loop)
        otlp->loop = event_base_new();
    if (!otlp->loop)
        return error_set(&receipt->error, -ENOMEM, "cannot create an event loop");

    int result = otlp->client ? 0 : http_client_open(otlp->loop, &otlp->client, &receipt->error);
    if (result < 0)
        return result;
    while ((result = post(otlp, batch, count, receipt)) == -E2BIG)
        count /= 2;
    return result;
}

const struct sink_type sink_otlp = {"otlp", open_otlp, send_otlp, close_otlp};
