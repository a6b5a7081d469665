/* The Kubernetes API, as a pod reaches it. The token is read for each request, since it rotates. */
#pragma once

#include "base/http/http.h"
#include "base/json.h"

struct kube_api {
    struct event_base *loop;
    struct http_client *http;
    char *url;
};

int kube_api_open(struct kube_api *api, struct event_base *loop, struct error *error);
void kube_api_close(struct kube_api *api);

/* Blocks for a few seconds at most. -ENOENT if there is no such object. */
int kube_api_get(const struct kube_api *api, const char *path, json_t **object,
                 struct error *error);

/* A GET, or a POST of `body`, that is given up after `seconds`. */
struct http_transfer *kube_api_start(const struct kube_api *api, const char *path,
                                     const json_t *body, long seconds,
                                     const struct http_handler *handler);

/* Reads a response. A status other than 2xx is an error with the server's message. */
int kube_api_decode(const struct http_response *response, json_t **object, struct error *error);

/* A member of an object's metadata, one of its labels, or one of its annotations; else NULL. */
const char *kube_meta(const json_t *object, const char *key);
const char *kube_label(const json_t *object, const char *key);
const char *kube_annotation(const json_t *object, const char *key);
