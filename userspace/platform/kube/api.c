#include "platform/kube/api.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/file.h"

#define CREDENTIALS "/var/run/secrets/kubernetes.io/serviceaccount"
#define MAX_TOKEN_BYTES 65536
#define GET_SECONDS 5

struct prepared {
    struct http_request request;
    char *url, *authorization, *body;
    const char *headers[3];
};

static void prepared_clear(struct prepared *prepared)
{
    free(prepared->url);
    free(prepared->authorization);
    free(prepared->body);
}

/* With no token the request goes all the same, and the server's refusal names the cause. */
static void prepare(struct prepared *prepared, const struct kube_api *api, const char *path,
                    const json_t *body, long seconds)
{
    AUTO_FREE char *token = NULL;

    if (file_read_at(AT_FDCWD, CREDENTIALS "/token", MAX_TOKEN_BYTES, &token, NULL) == 0)
        prepared->authorization =
            xasprintf("Authorization: Bearer %.*s", (int)strcspn(token, "\r\n"), token);
    prepared->url = xasprintf("%s%s", api->url, path);
    prepared->body = body ? json_dumps(body, JSON_COMPACT) : NULL;
    prepared->headers[0] = "Content-Type: application/json";
    prepared->headers[1] = prepared->authorization;
    prepared->request = (struct http_request){
        .url = prepared->url,
        .headers = prepared->headers,
        .body = prepared->body,
        .body_size = prepared->body ? strlen(prepared->body) : 0,
        .ca_file = CREDENTIALS "/ca.crt",
        .timeout_ms = seconds * 1000,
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
    api->url = strchr(host, ':') ? xasprintf("https://[%s]:%s", host, port)
                                 : xasprintf("https://%s:%s", host, port);
    return http_client_open(loop, &api->http, error);
}

void kube_api_close(struct kube_api *api)
{
    http_client_close(api->http);
    free(api->url);
}

int kube_api_decode(const struct http_response *response, json_t **object, struct error *error)
{
    AUTO_JSON json_t *json = json_loadb(response->body, response->size, JSON_ALLOW_NUL, NULL);
    const char *message = json_text(json, "message");

    if (response->status / 100 != 2)
        return error_set(error, response->status == 404 ? -ENOENT : -EIO,
                         "the API server says %ld: %s", response->status,
                         message ? message : "no reason given");
    if (!json_is_object(json))
        return error_set(error, -EPROTO, "the API server's answer is not a JSON object");
    *object = TAKE_PTR(json);
    return 0;
}

int kube_api_get(const struct kube_api *api, const char *path, json_t **object, struct error *error)
{
    CLEANUP(prepared_clear) struct prepared prepared = {0};
    CLEANUP(http_response_clear) struct http_response response = {0};

    prepare(&prepared, api, path, NULL, GET_SECONDS);
    if (http_call(&prepared.request, &response, error) < 0)
        return -ENOTCONN;
    return kube_api_decode(&response, object, error);
}

struct http_transfer *kube_api_start(const struct kube_api *api, const char *path,
                                     const json_t *body, long seconds,
                                     const struct http_handler *handler)
{
    CLEANUP(prepared_clear) struct prepared prepared = {0};

    prepare(&prepared, api, path, body, seconds);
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
