#include "base/http/message.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"

#define CONNECT_TIMEOUT_MS 10000L
#define MAX_BUFFERED (256U << 20)
#define MAX_RETRY_AFTER_SECONDS 600

/* A peer that has vanished is given up in 45 s, as Kubernetes's own clients do. */
#define KEEPALIVE_IDLE_SECONDS 30L
#define KEEPALIVE_INTERVAL_SECONDS 5L
#define UNACKNOWLEDGED_MS 45000

/* Keep-alive probes stop while a request is unacknowledged. A Unix socket has no such option. */
static int limit_silence(void *context, curl_socket_t socket, curlsocktype purpose)
{
    (void)context, (void)purpose;
    setsockopt(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){UNACKNOWLEDGED_MS}, sizeof(int));
    return CURL_SOCKOPT_OK;
}

static size_t take_body(const char *data, size_t size, size_t count, void *context)
{
    const struct http_message *message = context;

    if (evbuffer_get_length(message->received) > MAX_BUFFERED ||
        evbuffer_add(message->received, data, size * count) < 0)
        return 0;
    if (message->wake)
        event_active(message->wake, 0, 0);
    return size * count;
}

static size_t take_header(const char *data, size_t size, size_t count, void *context)
{
    struct http_message *message = context;
    long status = 0;

    curl_easy_getinfo(message->easy, CURLINFO_RESPONSE_CODE, &status);
    if (count && (*data == '\r' || *data == '\n') && status / 100 == 2) {
        message->is_open = true;
        if (message->wake)
            event_active(message->wake, 0, 0);
    }
    return size * count;
}

/* A setting that libcurl refuses, such as a file of authorities, must not be left out silently. */
static bool set_texts(CURL *easy, const struct http_request *request)
{
    const struct {
        CURLoption option;
        const char *value;
    } texts[] = {
        {CURLOPT_URL, request->url},
        {CURLOPT_CUSTOMREQUEST, request->method},
        {CURLOPT_UNIX_SOCKET_PATH, request->unix_socket},
        {CURLOPT_CAINFO, request->ca_file},
        {CURLOPT_PROXY, ""},
        {CURLOPT_USERAGENT, "egressctl/" EGRESSCTL_VERSION},
    };

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        if (texts[i].value && curl_easy_setopt(easy, texts[i].option, texts[i].value))
            return false;
    if (request->ca_file)
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    return true;
}

int http_message_prepare(struct http_message *message, const struct http_request *request,
                         struct error *error)
{
    CURL *easy = message->easy = curl_easy_init();
    message->received = evbuffer_new();
    if (!easy || !message->received || !set_texts(easy, request))
        return error_set(error, -EINVAL, "libcurl cannot make a request for %s", request->url);
    message->headers = curl_slist_append(NULL, "Expect:");
    for (const char *const *header = request->headers; header && *header; header++)
        message->headers = curl_slist_append(message->headers, *header);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, message->headers);
    if (request->body) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_size);
        curl_easy_setopt(easy, CURLOPT_COPYPOSTFIELDS, request->body);
    }
    /* Where streams share a connection, libcurl 7.88 can sit on what has arrived for one of them.
     */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, KEEPALIVE_IDLE_SECONDS);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, KEEPALIVE_INTERVAL_SECONDS);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, limit_silence);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, request->timeout_ms);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, message->failure);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, message);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, message);
    return 0;
}

static int describe_failure(const struct http_message *message, CURLcode code, struct error *error)
{
    long cause = 0;

    curl_easy_getinfo(message->easy, CURLINFO_OS_ERRNO, &cause);
    if (code == CURLE_COULDNT_CONNECT && cause > 0)
        return error_errno(error, (int)-cause, "cannot connect");
    return error_set(error, code == CURLE_OPERATION_TIMEDOUT ? -ETIMEDOUT : -EIO, "%s",
                     *message->failure ? message->failure : curl_easy_strerror(code));
}

int http_message_finish(struct http_message *message, CURLcode code, struct http_response *response,
                        struct error *error)
{
    curl_off_t seconds = 0;

    if (code != CURLE_OK)
        return describe_failure(message, code, error);
    curl_easy_getinfo(message->easy, CURLINFO_RETRY_AFTER, &seconds);
    response->retry_after = (unsigned)MIN(MAX(seconds, 0), MAX_RETRY_AFTER_SECONDS);
    curl_easy_getinfo(message->easy, CURLINFO_RESPONSE_CODE, &response->status);
    response->size = evbuffer_get_length(message->received);
    response->body = xcalloc(response->size + 1, 1);
    evbuffer_remove(message->received, response->body, response->size);
    return 0;
}

void http_message_clear(struct http_message *message)
{
    if (message->easy)
        curl_easy_cleanup(message->easy);
    if (message->headers)
        curl_slist_free_all(message->headers);
    if (message->received)
        evbuffer_free(message->received);
    *message = (struct http_message){0};
}

void http_response_clear(struct http_response *response)
{
    free(response->body);
    *response = (struct http_response){0};
}
