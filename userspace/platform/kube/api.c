#include "platform/kube/api.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/strings.h"

#define CREDENTIALS "/var/run/secrets/kubernetes.io/serviceaccount"
#define MAX_TOKEN_BYTES 65536
#define USUAL_SECONDS 5

struct prepared {
    struct http_request request;
    char *url, *content_type, *accept, *authorization, *body;
    const char *headers[4];
};

static void prepared_clear(struct prepared *prepared)
{
    free(prepared->url);
    free(prepared->content_type);
    free(prepared->accept);
    free(prepared->authorization);
    free(prepared->body);
}

/* With no token the request goes all the same, and the server's refusal names the cause. */
static void prepare(struct prepared *prepared, const struct kube_api *api,
                    const struct kube_request *request)
{
    const char *usual_type = string_equal(request->method, "PATCH") ? "application/merge-patch+json"
                                                                    : "application/json";
    AUTO_FREE char *token = NULL;

    if (file_read_at(AT_FDCWD, api->token_file, MAX_TOKEN_BYTES, &token, NULL) == 0)
        prepared->authorization =
            xasprintf("Authorization: Bearer %.*s", (int)strcspn(token, "\r\n"), token);
    prepared->url = xasprintf("%s%s", api->url, request->path);
    prepared->body = request->body ? json_dumps(request->body, JSON_COMPACT) : NULL;
    prepared->content_type = xasprintf("Content-Type: %s", request->content_type ?: usual_type);
    prepared->accept = xasprintf("Accept: %s", request->accept ?: "application/json");
    prepared->headers[0] = prepared->content_type;
    prepared->headers[1] = prepared->accept;
    prepared->headers[2] = prepared->authorization;
    prepared->request = (struct http_request){
        .url = prepared->url,
        .method = request->method,
        .headers = prepared->headers,
        .body = prepared->body,
        .body_size = prepared->body ? strlen(prepared->body) : 0,
        .ca_file = api->ca_file,
        .timeout_ms = (request->seconds ?: USUAL_SECONDS) * 1000,
    };
}

int kube_api_open(struct kube_api *api, struct event_base *loop, struct error *error)
{
    const char *host = getenv("KUBERNETES_SERVICE_HOST"), *port = getenv("KUBERNETES_SERVICE_PORT");

    if (!host || !port)
        return error_set(
            error, -ENOENT,
            "KUBERNETES_SERVICE_HOST or its port is not set: this runs in the DaemonSet's pod");
    api->loop = loop;
    api->ca_file = CREDENTIALS "/ca.crt";
    api->token_file = CREDENTIALS "/token";
    api->url = strchr(host, ':') ? xasprintf("https://[%s]:%s", host, port)
                                 : xasprintf("https://%s:%s", host, port);
    return http_client_open(loop, &api->http, error);
}

void kube_api_close(struct kube_api *api)
{
    http_client_close(api->http);
    free(api->url);
}

static int code_of(long status)
{
    switch (status) {
    case 404:
        return -ENOENT;
    case 409:
        return -EEXIST;
    case 410:
        return -ESTALE;
    case 429:
        return -EAGAIN;
    default:
        return -EIO;
    }
}

int kube_api_decode(const struct http_response *response, json_t **object, struct error *error)
{
    AUTO_JSON json_t *json = json_loadb(response->body, response->size, JSON_ALLOW_NUL, NULL);
    const char *message = json_text(json, "message");

    if (response->status / 100 != 2)
        return error_set(error, code_of(response->status), "the API server says %ld: %s",
                         response->status, message ? message : "no reason given");
    if (!json_is_object(json))
        return error_set(error, -EPROTO, "the API server's answer is not a JSON object");
    *object = TAKE_PTR(json);
    return 0;
}

int kube_api_call(const struct kube_api *api, const struct kube_request *request, json_t **object,
                  struct error *error)
{
    CLEANUP(prepared_clear) struct prepared prepared = {0};
    CLEANUP(http_response_clear) struct http_response response = {0};

    prepare(&prepared, api, request);
    if (http_client_call(api->http, &prepared.request, &response, error) < 0)
        return -ENOTCONN;
    if (request->retry_after)
        *request->retry_after = response.retry_after;
    return kube_api_decode(&response, object, error);
}

struct http_transfer *kube_api_start(const struct kube_api *api, const struct kube_request *request,
                                     const struct http_handler *handler)
{
    CLEANUP(prepared_clear) struct prepared prepared = {0};

    prepare(&prepared, api, request);
    return http_start(api->http, &prepared.request, handler);
}

const char *kube_meta(const json_t *object, const char *key)
{
    return json_text(json_object_get(object, "metadata"), key);
}

const char *kube_label(const json_t *object, const char *key)
{
    return json_text(json_object_get(json_object_get(object, "metadata"), "labels"), key);
}

const char *kube_annotation(const json_t *object, const char *key)
{
    return json_text(json_object_get(json_object_get(object, "metadata"), "annotations"), key);
}
