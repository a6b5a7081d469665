/* The Kubernetes API, as a pod reaches it. The token is read for each request, since it rotates. */
#pragma once

#include "base/http/http.h"
#include "base/json.h"

struct kube_api {
    struct event_base *loop;
    struct http_client *http;
    char *url;
    const char *ca_file, *token_file;
};

int kube_api_open(struct kube_api *api, struct event_base *loop, struct error *error);
void kube_api_close(struct kube_api *api);

/* Only `path` is required. */
struct kube_request {
    const char *path;
    const char *method; /* else GET, or POST with a body. A PATCH is a JSON merge patch. */
    const json_t *body;
    const char *content_type, *accept; /* else JSON */
    long seconds;                      /* after which it is given up; else a few */
    unsigned *retry_after;             /* for kube_api_call(): gets the response's */
};

/* Blocks. -ENOTCONN if there is no response, and otherwise as kube_api_decode(). */
int kube_api_call(const struct kube_api *api, const struct kube_request *request, json_t **object,
                  struct error *error);

struct http_transfer *kube_api_start(const struct kube_api *api, const struct kube_request *request,
                                     const struct http_handler *handler);

/*
 * Reads a response. A status other than 2xx is an error with the server's message: -ENOENT for 404,
 * -EEXIST for 409, -ESTALE for 410, -EAGAIN for 429, and otherwise -EIO.
 */
int kube_api_decode(const struct http_response *response, json_t **object, struct error *error);

/* A member of an object's metadata, one of its labels, or one of its annotations; else NULL. */
const char *kube_meta(const json_t *object, const char *key);
const char *kube_label(const json_t *object, const char *key);
const char *kube_annotation(const json_t *object, const char *key);
