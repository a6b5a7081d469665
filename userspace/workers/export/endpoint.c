#include "workers/export/endpoint.h"

#include <dlfcn.h>
#include <event2/http.h>

#include "base/alloc.h"
#include "base/library.h"

#define IDLE_SECONDS 10
#define MAX_HEADER_BYTES 8192

static const struct timeval retry_interval = {.tv_sec = 1};

#define EVHTTP_FUNCTIONS(X)                                                                        \
    X(new)                                                                                         \
    X(free)                                                                                        \
    X(accept_socket)                                                                               \
    X(add_header)                                                                                  \
    X(request_get_output_buffer)                                                                   \
    X(request_get_output_headers)                                                                  \
    X(send_reply)                                                                                  \
    X(set_allowed_methods)                                                                         \
    X(set_cb)                                                                                      \
    X(set_max_body_size)                                                                           \
    X(set_max_headers_size)                                                                        \
    X(set_timeout)

/* Found at run time, so that no command spends its start loading them. */
static struct {
#define DECLARE(name) __typeof__(evhttp_##name) *(name);
    EVHTTP_FUNCTIONS(DECLARE)
#undef DECLARE
} evhttp;

struct metrics_endpoint {
    struct event_base *loop;
    const struct metrics_sources *sources;
    struct socket_target target;
    struct evhttp *server;
    struct event *retry;
    int failure; /* the last that was logged */
};

/* It must be the sibling of the libevent_core that is linked, whose name has the version. */
static int load_evhttp(struct error *error)
{
    static const struct library_symbol symbols[] = {
#define SYMBOL(name) {"evhttp_" #name, (void **)&evhttp.name},
        EVHTTP_FUNCTIONS(SYMBOL)
#undef SYMBOL
    };
    Dl_info core;
    const char *version =
        dladdr(event_get_version(), &core) ? strstr(core.dli_fname, "libevent_core") : NULL;
    AUTO_FREE char *name =
        xasprintf("libevent_extra%s", version ? version + strlen("libevent_core") : ".so");

    return library_load(name, "libevent-extra", symbols, ARRAY_SIZE(symbols), error);
}

static void on_scrape(struct evhttp_request *request, void *context)
{
    const struct metrics_endpoint *endpoint = context;

    exposition_write(endpoint->sources, evhttp.request_get_output_buffer(request));
    evhttp.add_header(evhttp.request_get_output_headers(request), "Content-Type",
                      "text/plain; version=0.0.4; charset=utf-8");
    evhttp.send_reply(request, HTTP_OK, "OK", NULL);
}

static int serve(struct metrics_endpoint *endpoint, struct error *error)
{
    const struct socket_target *target = &endpoint->target;
    const int result = load_evhttp(error);

    if (result < 0)
        return result;

    AUTO_CLOSE int fd =
        socket(target->address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || evutil_make_listen_socket_reuseable(fd) < 0 ||
        bind(fd, (const struct sockaddr *)&target->address, target->size) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return error_errno(error, -errno, "cannot listen");

    struct evhttp *server = evhttp.new(endpoint->loop);
    if (!server || evhttp.accept_socket(server, fd) < 0) {
        if (server)
            evhttp.free(server);
        return error_errno(error, -ENOMEM, "cannot accept connections");
    }
    fd = -1;
    evhttp.set_allowed_methods(server, EVHTTP_REQ_GET);
    evhttp.set_max_headers_size(server, MAX_HEADER_BYTES);
    evhttp.set_max_body_size(server, 0);
    evhttp.set_timeout(server, IDLE_SECONDS);
    evhttp.set_cb(server, "/metrics", on_scrape, endpoint);
    endpoint->server = server;
    return 0;
}

static void try_serving(evutil_socket_t fd, short what, void *context)
{
    struct metrics_endpoint *endpoint = context;
    struct error error;
    const int result = serve(endpoint, &error);

    (void)fd, (void)what;
    if (result < 0 && result != endpoint->failure)
        log_message("metrics: %s; it will try again", error.text);
    if (result < 0)
        evtimer_add(endpoint->retry, &retry_interval);
    endpoint->failure = result;
}

struct metrics_endpoint *metrics_open(struct event_base *loop,
                                      const struct metrics_sources *sources)
{
    struct metrics_endpoint *endpoint = xcalloc(1, sizeof(*endpoint));

    endpoint->loop = loop;
    endpoint->sources = sources;
    endpoint->retry = evtimer_new(loop, try_serving, endpoint);
    return endpoint;
}

void metrics_listen(struct metrics_endpoint *endpoint, const struct socket_target *target)
{
    if (target->size == endpoint->target.size &&
        memcmp(&target->address, &endpoint->target.address, target->size) == 0)
        return;
    if (endpoint->server)
        evhttp.free(TAKE_PTR(endpoint->server));
    evtimer_del(endpoint->retry);
    endpoint->target = *target;
    endpoint->failure = 0;
    if (target->size)
        try_serving(-1, 0, endpoint);
}

void metrics_close(struct metrics_endpoint *endpoint)
{
    if (!endpoint)
        return;
    metrics_listen(endpoint, &(struct socket_target){0});
    event_free(endpoint->retry);
    free(endpoint);
}
