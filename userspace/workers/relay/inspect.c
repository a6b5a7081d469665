#include "workers/relay/inspect.h"

#include <string.h>

#include "base/alloc.h"
#include "workers/relay/http1.h"
#include "workers/relay/http2.h"
#include "workers/relay/openssl.h"
#include "workers/relay/tls_dial.h"

struct inspection {
    struct site site;
    struct protocols offer;
    const char *protocol;

    struct tls_dial *dial; /* the client's handshake waits for it */
    struct event *timer;
    struct stream *client, *server;
    SSL *client_ssl;        /* the stream owns it */
    struct refusal failure; /* why there is no server */
};

/* Processes that have accepted the authority. When one hangs up, it has changed its mind. */
static uint32_t trusting_pids[64];

static uint32_t *trusting_slot(const struct inspection *inspection)
{
    return &trusting_pids[inspection->site.process.pid % ARRAY_SIZE(trusting_pids)];
}

static void finish(struct inspection *inspection)
{
    tls_dial_cancel(inspection->dial);
    stream_reset(inspection->client);
    stream_close(inspection->server);
    event_free(inspection->timer);
    free(inspection);
}

static void serve(struct inspection *inspection)
{
    struct stream *client = TAKE_PTR(inspection->client), *server = TAKE_PTR(inspection->server);
    const bool is_http2 = inspection->protocol && strcmp(inspection->protocol, "h2") == 0;

    *trusting_slot(inspection) = inspection->site.process.pid;
    stream_flush(client);
    if (server)
        stream_pair(client, server);
    (is_http2 ? http2_serve : http1_serve)(client, server, &inspection->site,
                                           server ? NULL : &inspection->failure);
    finish(inspection);
}

static bool is_certificate_alert(void)
{
    switch (ERR_GET_REASON(ERR_peek_error()) - SSL_AD_REASON_OFFSET) {
    case SSL_AD_UNKNOWN_CA:
    case SSL_AD_BAD_CERTIFICATE:
    case SSL_AD_CERTIFICATE_UNKNOWN:
    case SSL_AD_UNSUPPORTED_CERTIFICATE:
    case SSL_AD_CERTIFICATE_EXPIRED:
    case SSL_AD_DECRYPT_ERROR:
        return true;
    default:
        return false;
    }
}

static bool has_sent_certificate(const SSL *ssl)
{
    char byte;

    return !SSL_session_reused(ssl) &&
           (SSL_get_state(ssl) == TLS_ST_SW_SRVR_DONE || SSL_get_finished(ssl, &byte, 1));
}

/* Node and others send no alert. A browser that only connects ahead finishes its handshake. */
static void report_client(const struct inspection *inspection, int result)
{
    const uint32_t pid = inspection->site.process.pid;
    const bool has_hung_up = result != -EPROTO && has_sent_certificate(inspection->client_ssl) &&
                             !(pid && *trusting_slot(inspection) == pid);

    if (has_hung_up || (result == -EPROTO && is_certificate_alert())) {
        gate_refuse_site(&inspection->site, REASON_UNTRUSTED_AUTHORITY, 0,
                         "the client does not trust the sandbox's certificate authority: add what "
                         "`egressctl ca` prints to its trust store, or do not inspect this name",
                         NULL);
    } else if (result == -EPROTO && ERR_GET_REASON(ERR_peek_error()) < SSL_AD_REASON_OFFSET) {
        AUTO_FREE char *why = xasprintf("the client's TLS handshake failed: %s", openssl_reason());

        gate_refuse_site(&inspection->site, REASON_MALFORMED, 0, why, NULL);
    }
}

static void on_client_ready(void *context)
{
    struct inspection *inspection = context;

    if (inspection->dial) {
        if (stream_has_hung_up(inspection->client))
            finish(inspection);
        return;
    }

    const int result = stream_handshake(inspection->client);
    if (result == 0) {
        serve(inspection);
    } else if (result != -EAGAIN) {
        report_client(inspection, result);
        finish(inspection);
    }
}

/* With no server, the client's handshake still ends well, so that its request can be told why. */
static void on_dialled(void *context, struct stream *server, const char *protocol,
                       const struct refusal *refusal)
{
    struct inspection *inspection = context;
    char host[NAME_SIZE];
    struct error error;

    inspection->dial = NULL;
    inspection->server = server;
    inspection->protocol = server ? protocol : tls_plainest_protocol(&inspection->offer);
    if (!server)
        inspection->failure = *refusal;
    evtimer_add(inspection->timer, &(struct timeval){.tv_sec = HANDSHAKE_SECONDS});
    tls_dial_host(&inspection->site, host);
    if (stream_has_hung_up(inspection->client)) {
        finish(inspection);
    } else if (tls_accept_as(inspection->client_ssl, host, inspection->protocol, &error) < 0) {
        gate_refuse_site(&inspection->site, REASON_NO_RESOURCES, 0, error.text, NULL);
        finish(inspection);
    } else {
        on_client_ready(inspection);
    }
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    finish(context);
}

void inspect_start(struct stream *client, SSL *ssl, const struct site *site)
{
    struct inspection *inspection = xcalloc(1, sizeof(*inspection));

    inspection->site = *site;
    inspection->offer = tls_hello_protocols(ssl);
    inspection->timer = evtimer_new(gate_loop(), on_timer, inspection);
    inspection->client = client;
    inspection->client_ssl = ssl;
    inspection->dial = tls_dial_start(site, &inspection->offer, on_dialled, inspection);
    stream_start_tls(client, ssl);
    stream_watch(client, on_client_ready, inspection);
}
