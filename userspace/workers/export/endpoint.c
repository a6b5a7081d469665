#include "workers/export/endpoint.h"

#include <event2/http.h>
#include <event2/listener.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "workers/export/exposition.h"

#define IDLE_SECONDS 10
#define MAX_HEADER_BYTES 8192

static void ask(struct metrics_endpoint *endpoint)
{
    if (endpoint->is_asking || !endpoint->count)
        return;
    endpoint->is_asking = true;
    endpoint->asked = endpoint->count;
    message_channel_queue(endpoint->daemon, &(struct message){.type = EXPORT_MEASURE});
    message_channel_flush(endpoint->daemon);
}

static void on_scrape(struct evhttp_request *request, void *context)
{
    struct metrics_endpoint *endpoint = context;

    endpoint->scrapes = xreallocarray(endpoint->scrapes, endpoint->count + 1, sizeof(void *));
    endpoint->scrapes[endpoint->count++] = request;
    ask(endpoint);
}

void metrics_answer(struct metrics_endpoint *endpoint, const struct export_snapshot *snapshot)
{
    for (size_t i = 0; i < endpoint->asked; i++) {
        struct evhttp_request *request = endpoint->scrapes[i];

        exposition_write(snapshot, evhttp_request_get_output_buffer(request));
        evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                          "text/plain; version=0.0.4; charset=utf-8");
        evhttp_send_reply(request, HTTP_OK, "OK", NULL);
    }
    endpoint->count -= endpoint->asked;
    memmove(endpoint->scrapes, endpoint->scrapes + endpoint->asked,
            endpoint->count * sizeof(void *));
    endpoint->asked = 0;
    endpoint->is_asking = false;
    ask(endpoint);
}

/* The daemon has shut the socket down, or descriptors have run out. Either would spin the loop. */
static void on_accept_failed(struct evconnlistener *listener, void *context)
{
    (void)listener, (void)context;
    usleep(10000);
}

int metrics_listen(struct metrics_endpoint *endpoint, int listener)
{
    for (size_t i = 0; i < endpoint->count; i++)
        evhttp_send_error(endpoint->scrapes[i], HTTP_SERVUNAVAIL, NULL);
    endpoint->count = endpoint->asked = 0;
    if (endpoint->server)
        evhttp_free(TAKE_PTR(endpoint->server));
    if (listener < 0)
        return 0;

    struct evhttp *server = endpoint->server = evhttp_new(endpoint->loop);
    struct evhttp_bound_socket *bound =
        server ? evhttp_accept_socket_with_handle(server, listener) : NULL;

    if (!bound)
        return -ENOMEM;
    evconnlistener_set_error_cb(evhttp_bound_socket_get_listener(bound), on_accept_failed);
    evhttp_set_allowed_methods(server, EVHTTP_REQ_GET);
    evhttp_set_max_headers_size(server, MAX_HEADER_BYTES);
    evhttp_set_max_body_size(server, 0);
    evhttp_set_timeout(server, IDLE_SECONDS);
    evhttp_set_cb(server, "/metrics", on_scrape, endpoint);
    return 0;
}
