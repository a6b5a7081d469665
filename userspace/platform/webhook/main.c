/* The admission webhook: an HTTPS server for the API server, in a Deployment with no privileges. */
#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>

#include "base/alloc.h"
#include "events/text.h"
#include "platform/kube/call.h"
#include "platform/webhook/identity.h"
#include "platform/webhook/inspection.h"
#include "platform/webhook/review.h"

/* A review holds two copies of a pod, and the API server takes 3 MiB for one. */
#define MAX_BODY_BYTES (7 << 20)
#define MAX_HEADER_BYTES 16384

/* Longer than the API server keeps an idle connection, so that it is the one to close. */
#define IDLE_SECONDS 120

/* Requests still arrive until the Service has dropped this pod. */
static const struct timeval draining_time = {.tv_sec = 3};

struct webhook {
    struct event_base *loop;
    struct event *terminate;
    struct evhttp *http;
    struct kube_api api;
    struct webhook_identity identity;
    struct webhook_reviewer reviewer;
    char *image;
    bool is_draining;
};

static struct bufferevent *on_connection(struct event_base *loop, void *tls)
{
    struct bufferevent *connection = bufferevent_openssl_socket_new(
        loop, -1, SSL_new(tls), BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE);

    /* libevent would go on without TLS. */
    if (!connection)
        abort();
    return connection;
}

static int reply_to(const struct webhook *webhook, struct evhttp_request *request)
{
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)) ?: "";
    struct evbuffer *body = evhttp_request_get_input_buffer(request);
    const bool mutates = strcmp(path, "/mutate") == 0;

    /* Nobody gets this far until there is a certificate. */
    if (strcmp(path, "/ready") == 0)
        return HTTP_OK;
    if (!mutates && strcmp(path, "/validate") != 0)
        return HTTP_NOTFOUND;

    const size_t size = evbuffer_get_length(body);
    AUTO_JSON json_t *review =
        json_loadb((const char *)evbuffer_pullup(body, -1), size, JSON_ALLOW_NUL, NULL);
    AUTO_JSON json_t *answer = mutates ? webhook_mutate(&webhook->reviewer, review)
                                       : webhook_validate(&webhook->reviewer, review);
    AUTO_FREE char *text = json_dumps(answer, JSON_COMPACT);

    if (!text)
        return HTTP_BADREQUEST;
    evbuffer_add(evhttp_request_get_output_buffer(request), text, strlen(text));
    return HTTP_OK;
}

static void on_request(struct evhttp_request *request, void *context)
{
    const struct webhook *webhook = context;

    if (webhook->is_draining)
        evhttp_add_header(evhttp_request_get_output_headers(request), "Connection", "close");
    evhttp_send_reply(request, reply_to(webhook, request), NULL, NULL);
}

static void on_terminate(evutil_socket_t signal, short what, void *context)
{
    struct webhook *webhook = context;

    (void)signal, (void)what;
    webhook->is_draining = true;
    event_base_loopexit(webhook->loop, &draining_time);
}

/* From its own pod, so that whatever renames the image in the manifests renames this one too. */
static int find_image(struct webhook *webhook, const char *name, struct error *error)
{
    AUTO_FREE char *path = xasprintf("/api/v1/namespaces/%s/pods/%s", webhook->reviewer.home, name);
    AUTO_JSON json_t *pod = NULL;
    const json_t *container;
    size_t index;
    const int result =
        kube_api_call(&webhook->api, &(struct kube_request){.path = path}, &pod, error);

    json_array_foreach(json_object_get(json_object_get(pod, "spec"), "containers"), index,
                       container)
        if (json_has_text(container, "name", "webhook") && json_text(container, "image")) {
            webhook->reviewer.image = webhook->image = xstrdup(json_text(container, "image"));
            return 0;
        }
    return result < 0 ? result : error_set(error, -ENOENT, "its pod has no container 'webhook'");
}

/* On a new node the API server's Service may not work yet, and kubelet's back-off is long. */
static void await_image(struct webhook *webhook, const char *name)
{
    struct error error, last = {0};

    while (find_image(webhook, name, &error) < 0) {
        if (strcmp(error.text, last.text) != 0)
            log_message("cannot read the pod %s yet: %s", name, error.text);
        last = error;
        sleep(1);
    }
}

/* On both families, or on IPv4 where the kernel has no other. */
static int open_listener(uint16_t port)
{
    const struct sockaddr_in6 any6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    const struct sockaddr_in any4 = {.sin_family = AF_INET, .sin_port = htons(port)};
    const int type = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, on = 1, off = 0;
    AUTO_CLOSE int fd = socket(AF_INET6, type, 0);
    const bool has_ipv6 = fd >= 0;

    if (has_ipv6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off));
    else
        fd = socket(AF_INET, type, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
        (has_ipv6 ? bind(fd, (const struct sockaddr *)&any6, sizeof(any6))
                  : bind(fd, (const struct sockaddr *)&any4, sizeof(any4))) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return -errno;
    return TAKE_FD(fd);
}

static int open_server(struct webhook *webhook, uint16_t port, struct error *error)
{
    SSL_CTX *tls = webhook->identity.tls = SSL_CTX_new(TLS_server_method());

    webhook->http = evhttp_new(webhook->loop);
    if (!tls || !webhook->http || !SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION))
        return error_set(error, -ENOMEM, "cannot create the server");
    evhttp_set_bevcb(webhook->http, on_connection, tls);
    evhttp_set_gencb(webhook->http, on_request, webhook);
    evhttp_set_allowed_methods(webhook->http, EVHTTP_REQ_GET | EVHTTP_REQ_POST);
    evhttp_set_default_content_type(webhook->http, "application/json");
    evhttp_set_max_body_size(webhook->http, MAX_BODY_BYTES);
    evhttp_set_max_headers_size(webhook->http, MAX_HEADER_BYTES);
    evhttp_set_timeout(webhook->http, IDLE_SECONDS);

    const int fd = open_listener(port);
    if (fd < 0 || evhttp_accept_socket(webhook->http, fd) < 0)
        return error_errno(error, fd < 0 ? fd : -ENOMEM, "cannot listen on port %u", port);
    return 0;
}

static void webhook_clear(struct webhook *webhook)
{
    if (webhook->http)
        evhttp_free(webhook->http);
    webhook_identity_stop(&webhook->identity);
    SSL_CTX_free(webhook->identity.tls);
    kube_api_close(&webhook->api);
    free(webhook->image);
    if (webhook->terminate)
        event_free(webhook->terminate);
    if (webhook->loop)
        event_base_free(webhook->loop);
}

static int serve(const char *home, const char *pod, uint16_t port, struct error *error)
{
    CLEANUP(webhook_clear)
    struct webhook webhook = {
        .loop = event_base_new(),
        .identity = {.api = &webhook.api, .home = home},
        .reviewer = {.api = &webhook.api,
                     .home = home,
                     .mirrors = getenv("EGRESSCTL_IMAGE_MIRRORS"),
                     .step = webhook_inspect},
    };
    int result = webhook.loop ? kube_api_open(&webhook.api, webhook.loop, error)
                              : error_set(error, -ENOMEM, "cannot create the event loop");

    if (result < 0)
        return result;
    await_image(&webhook, pod);
    result = open_server(&webhook, port, error);
    if (result < 0)
        return result;
    webhook.terminate = evsignal_new(webhook.loop, SIGTERM, on_terminate, &webhook);
    event_add(webhook.terminate, NULL);
    webhook_identity_start(&webhook.identity);
    return event_base_dispatch(webhook.loop) < 0 ? error_set(error, -EIO, "the event loop failed")
                                                 : 0;
}

int main(int argc, char **argv)
{
    struct error error = {"usage: " WEBHOOK_NAME " NAMESPACE POD PORT, in its Deployment's pod"};
    const unsigned long port = argc == 4 ? strtoul(argv[3], NULL, 10) : 0;

    json_abort_without_memory();
    signal(SIGPIPE, SIG_IGN);
    if (port && port <= UINT16_MAX && kube_is_name(argv[1]) && kube_is_name(argv[2]) &&
        serve(argv[1], argv[2], (uint16_t)port, &error) == 0)
        return EXIT_SUCCESS;

    AUTO_FREE char *message = text_escape(error.text);
    log_message("%s", message);
    return EXIT_FAILURE;
}
