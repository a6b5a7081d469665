/* OTLP/HTTP: one POST for each batch. */
#include <curl/curl.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "events/text.h"
#include "workers/export/broker.h"
#include "workers/export/otlp_encode.h"

#define LOGS_PATH "/v1/logs"
#define MAX_RETRY_AFTER_SECONDS 3600
#define CONNECT_TIMEOUT_MS 10000L
#define MAX_RESPONSE_BYTES 65536
#define MAX_PEM_BYTES (16 << 20)

/* After an answer such as 401 or 404, which someone has to put right. */
#define MISCONFIGURED_PAUSE_NS (60 * NS_PER_SECOND)

struct otlp {
    struct sink sink;
    char *url;
    struct curl_slist *headers;
    bool has_file[OTLP_FILE_COUNT];
    long timeout_ms;
    CURLM *multi; /* keeps the connection */
};

struct exchange {
    CURL *easy;
    char failure[CURL_ERROR_SIZE];
    char response[MAX_RESPONSE_BYTES]; /* its start */
    size_t size;
};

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

static struct sink *open_otlp(const struct export_sinks *settings)
{
    struct otlp *otlp = xcalloc(1, sizeof(*otlp));
    const char *text = settings->otlp_texts;

    otlp->sink.batch_limit = settings->otlp_batch;
    otlp->url = logs_url(text);
    otlp->timeout_ms = (long)(settings->otlp_timeout_ns / NS_PER_MS);
    memcpy(otlp->has_file, settings->has_otlp_file, sizeof(otlp->has_file));
    otlp->headers = curl_slist_append(NULL, "Expect:");
    otlp->headers = curl_slist_append(otlp->headers, "Content-Type: application/json");
    for (text += strlen(text) + 1; *text; text += strlen(text) + 1)
        otlp->headers = curl_slist_append(otlp->headers, text);
    otlp->multi = curl_multi_init();
    return &otlp->sink;
}

static void close_otlp(struct sink *sink)
{
    struct otlp *otlp = (struct otlp *)sink;

    curl_multi_cleanup(otlp->multi);
    curl_slist_free_all(otlp->headers);
    free(otlp->url);
    free(otlp);
}

static size_t rejected_records(const json_t *partial, size_t most)
{
    const char *text = json_text(partial, "rejectedLogRecords");
    const long long count =
        text ? strtoll(text, NULL, 10) : json_number_at(partial, "rejectedLogRecords");

    return count > 0 ? MIN((size_t)count, most) : 0;
}

static int read_response(const struct exchange *exchange, size_t count,
                         struct sink_receipt *receipt)
{
    long status = 0;
    curl_off_t retry_after = 0;

    curl_easy_getinfo(exchange->easy, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(exchange->easy, CURLINFO_RETRY_AFTER, &retry_after);

    AUTO_JSON json_t *body = json_loadb(exchange->response, exchange->size, 0, NULL);
    const json_t *partial = json_object_get(body, "partialSuccess");
    AUTO_FREE char *why =
        text_escape(json_text(partial, "errorMessage") ?: json_text(body, "message"));

    error_set(&receipt->error, 0, "the receiver answered %ld%s%.200s", status, *why ? ": " : "",
              why);
    if (status == 413 && count > 1)
        return -E2BIG;
    if (status / 100 == 2 || status == 400 || status == 413) {
        receipt->done = count;
        receipt->refused = status / 100 == 2 ? rejected_records(partial, count) : count;
        return 0;
    }
    if (status == 429 || (status >= 502 && status <= 504))
        receipt->pause_ns =
            (uint64_t)MIN(MAX(retry_after, 0), MAX_RETRY_AFTER_SECONDS) * NS_PER_SECOND;
    else
        receipt->pause_ns = MISCONFIGURED_PAUSE_NS;
    return -EREMOTEIO;
}

static size_t take_response(const char *data, size_t size, size_t count, void *context)
{
    struct exchange *exchange = context;
    const size_t kept = MIN(size * count, sizeof(exchange->response) - exchange->size);

    memcpy(exchange->response + exchange->size, data, kept);
    exchange->size += kept;
    return size * count;
}

/* Read for each request, so that a renewed certificate needs no SIGHUP. */
static int set_file(CURL *easy, enum otlp_file file, struct error *error)
{
    static const struct {
        CURLoption option;
        const char *setting;
    } files[OTLP_FILE_COUNT] = {{CURLOPT_CAINFO_BLOB, "otlp-ca-file"},
                                {CURLOPT_SSLCERT_BLOB, "otlp-certificate-file"},
                                {CURLOPT_SSLKEY_BLOB, "otlp-key-file"}};
    AUTO_CLOSE const int fd = broker_get(EXPORT_OPEN_OTLP, file);
    AUTO_FREE char *pem = NULL;
    size_t size = 0;
    const int result = fd < 0 ? fd : file_read_all(fd, MAX_PEM_BYTES, &pem, &size);

    if (result < 0)
        return error_errno(error, result, "cannot read the %s", files[file].setting);
    if (curl_easy_setopt(easy, files[file].option,
                         (&(struct curl_blob){pem, size, CURL_BLOB_COPY})))
        return error_set(error, -ENOTSUP, "libcurl does not take the %s", files[file].setting);
    return 0;
}

static int prepare(const struct otlp *otlp, struct exchange *exchange, const char *body,
                   struct error *error)
{
    CURL *easy = exchange->easy;
    int result = 0;

    if (!easy || !otlp->multi || !body || curl_easy_setopt(easy, CURLOPT_URL, otlp->url))
        return error_errno(error, -ENOMEM, "cannot make a request");
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, otlp->headers);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "egressctl/" EGRESSCTL_VERSION);
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, otlp->timeout_ms);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, exchange->failure);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_response);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, exchange);
    if (otlp->has_file[OTLP_CA]) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
    for (size_t i = 0; result == 0 && i < OTLP_FILE_COUNT; i++)
        result = otlp->has_file[i] ? set_file(easy, i, error) : 0;
    return result;
}

static int describe_failure(const struct exchange *exchange, CURLcode code, struct error *error)
{
    long cause = 0;

    curl_easy_getinfo(exchange->easy, CURLINFO_OS_ERRNO, &cause);
    if (code == CURLE_COULDNT_CONNECT && cause > 0)
        return error_errno(error, (int)-cause, "cannot connect");
    return error_set(error, -EIO, "%s",
                     *exchange->failure ? exchange->failure : curl_easy_strerror(code));
}

static int perform(CURLM *multi, const struct exchange *exchange, int interrupt,
                   struct error *error)
{
    struct curl_waitfd order = {.fd = interrupt, .events = CURL_WAIT_POLLIN};
    CURLMcode code = curl_multi_add_handle(multi, exchange->easy);
    const CURLMsg *end = NULL;
    int count;

    while (code == CURLM_OK && !end && !order.revents) {
        code = curl_multi_perform(multi, &count);
        end = curl_multi_info_read(multi, &count);
        if (code == CURLM_OK && !end)
            code = curl_multi_poll(multi, &order, 1, INT_MAX, NULL);
    }

    const CURLcode outcome = end ? end->data.result : CURLE_OK;

    curl_multi_remove_handle(multi, exchange->easy);
    if (!end)
        return error_set(error, code == CURLM_OK ? -EINTR : -EIO, "%s", curl_multi_strerror(code));
    return outcome == CURLE_OK ? 0 : describe_failure(exchange, outcome, error);
}

static int post(const struct otlp *otlp, const struct sink_batch *batch, size_t count,
                struct sink_receipt *receipt)
{
    AUTO_FREE char *body = otlp_encode(batch->events, count);
    struct exchange exchange = {.easy = curl_easy_init()};
    int result = prepare(otlp, &exchange, body, &receipt->error);

    if (result == 0)
        result = perform(otlp->multi, &exchange, batch->interrupt, &receipt->error);
    if (result == 0)
        result = read_response(&exchange, count, receipt);
    curl_easy_cleanup(exchange.easy);
    return result;
}

static int send_otlp(struct sink *sink, const struct sink_batch *batch,
                     struct sink_receipt *receipt)
{
    size_t count = batch->count;
    int result;

    while ((result = post((struct otlp *)sink, batch, count, receipt)) == -E2BIG)
        count /= 2;
    return result;
}

const struct sink_type sink_otlp = {SINK_OTLP, open_otlp, send_otlp, close_otlp};
