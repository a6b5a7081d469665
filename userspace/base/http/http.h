/*
 * An HTTP client, over TCP, TLS or a Unix socket. libcurl takes longer to load than most commands
 * take to run, so egressctl itself must not call this. No redirect is followed and no proxy is
 * used.
 */
#pragma once

#include <event2/event.h>
#include <stddef.h>

#include "base/cleanup.h"
#include "base/error.h"

/* Only `url` is required. Nothing needs to outlast the call that takes it. */
struct http_request {
    const char *url;
    const char *method;         /* in place of GET or POST */
    const char *unix_socket;    /* connect here, whatever the URL's host */
    const char *const *headers; /* "Name: value", up to a NULL */
    const void *body;           /* makes it a POST */
    size_t body_size;

    const char *ca_file; /* trust this alone, instead of the system's authorities */

    long timeout_ms; /* for the whole exchange; 0 limits only connecting */
};

struct http_response {
    long status;
    char *body; /* has a NUL after `size` bytes */
    size_t size;
    unsigned retry_after; /* seconds, or 0 if the server named none */
};

void http_response_clear(struct http_response *response);

/* Runs requests on an event loop, and keeps their connections for the next. */
struct http_client;
struct http_transfer;

/* Each function is called from the loop, and may start or cancel transfers or close the client. */
struct http_handler {
    /* Optional: the headers of a 2xx response have arrived. */
    void (*opened)(void *context);

    /* Optional: takes the body of a 2xx response as it comes, a line at a time. */
    void (*line)(void *context, const char *line);

    /*
     * The last call, after which the transfer is gone. `result` is 0 with a `response`, or a
     * negative errno with an `error`. The body is what `line` has not taken.
     */
    void (*done)(void *context, int result, const struct http_response *response,
                 const struct error *error);

    void *context;
};

int http_client_open(struct event_base *loop, struct http_client **out, struct error *error);

/* Cancels its transfers. Takes NULL. */
void http_client_close(struct http_client *client);

/* Blocks, and keeps the connection for the next such call. Any response is a success. */
int http_client_call(struct http_client *client, const struct http_request *request,
                     struct http_response *response, struct error *error);

/* Never calls the handler before it returns: every failure goes to `done`. */
struct http_transfer *http_start(struct http_client *client, const struct http_request *request,
                                 const struct http_handler *handler);

/* Ends a transfer whose `done` has not been called, with no further call. Takes NULL. */
void http_cancel(struct http_transfer *transfer);
