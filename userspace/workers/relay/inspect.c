#include "workers/relay/inspect.h"

#include <string.h>

#include "base/alloc.h"
#include "base/inet.h"
#include "workers/relay/dial.h"
#include "workers/relay/http1.h"
#include "workers/relay/http2.h"
#include "workers/relay/openssl.h"
#include "workers/relay/tls.h"

#define HANDSHAKE_SECONDS 60
#define VERDICT_SECONDS 1
#define REFUSAL_HANDSHAKE "handshake"

enum stage {
    STAGE_DIAL,
    STAGE_SERVER,
    STAGE_VERDICT, /* in TLS 1.3, a server objects to no client certificate after the handshake */
    STAGE_CLIENT,
};

struct inspection {
    struct site site;
    char host[NAME_SIZE]; /* the site's name, or else its address */
    struct protocols offer;
    const char *protocol;

    enum stage stage;
    struct event *timer;
    struct dial *dial;
    struct stream *client, *server;
    SSL *client_ssl, *server_ssl; /* the streams own them */
    struct refusal failure;       /* why there is no server */
};

/* Processes that have accepted the authority. When one hangs up, it has changed its mind. */
static uint32_t trusting_pids[64];

static uint32_t *trusting_slot(const struct inspection *inspection)
{
    return &trusting_pids[inspection->site.process.pid % ARRAY_SIZE(trusting_pids)];
}

static void finish(struct inspection *inspection)
{
    dial_cancel(inspection->dial);
    stream_reset(inspection->client);
    if (inspection->stage == STAGE_CLIENT)
        stream_close(inspection->server);
    else
        stream_reset(inspection->server);
    event_free(inspection->timer);
    free(inspection);
}

static void enter(struct inspection *inspection, enum stage stage, time_t seconds)
{
    inspection->stage = stage;
    evtimer_add(inspection->timer, &(struct timeval){.tv_sec = seconds});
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

    if (inspection->stage != STAGE_CLIENT) {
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

static void answer_client(struct inspection *inspection)
{
    struct error error;

    enter(inspection, STAGE_CLIENT, HANDSHAKE_SECONDS);
    if (inspection->server)
        stream_watch(inspection->server, NULL, NULL);
    inspection->protocol = inspection->server ? tls_chosen_protocol(inspection->server_ssl)
                                              : tls_plainest_protocol(&inspection->offer);
    if (stream_has_hung_up(inspection->client)) {
        finish(inspection);
    } else if (tls_accept_as(inspection->client_ssl, inspection->host, inspection->protocol,
                             &error) < 0) {
        gate_refuse_site(&inspection->site, REASON_NO_RESOURCES, 0, error.text, NULL);
        finish(inspection);
    } else {
        on_client_ready(inspection);
    }
}

static void refuse_certificate(struct inspection *inspection, long verdict)
{
    const bool is_wrong_anyway =
        verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH ||
        verdict == X509_V_ERR_CERT_HAS_EXPIRED || verdict == X509_V_ERR_CERT_NOT_YET_VALID;
    AUTO_FREE char *why = xasprintf(
        "the certificate of %s does not verify: %s; %s", inspection->host,
        X509_verify_cert_error_string(verdict),
        is_wrong_anyway ? "the server must replace it, as --upstream-ca only adds authorities"
                        : "if a private authority issued it, pass that with --upstream-ca FILE");

    gate_refuse_site(&inspection->site, REASON_BAD_CERTIFICATE, 502, why, &inspection->failure);
}

/* The client's handshake still ends well, so that its request can be told why. */
static void fail_server(struct inspection *inspection, int result)
{
    const long verdict = SSL_get_verify_result(inspection->server_ssl);

    if (verdict != X509_V_OK)
        refuse_certificate(inspection, verdict);
    else if (tls_awaits_certificate(inspection->server_ssl))
        refusal_set(&inspection->failure, 502, REFUSAL_HANDSHAKE,
                    "%s demands a client certificate, which cannot pass through an inspected "
                    "connection: allow the name with no request rule and no `inspect`",
                    inspection->host);
    else
        refusal_set(&inspection->failure, result == -ETIMEDOUT ? 504 : 502, REFUSAL_HANDSHAKE,
                    "the TLS handshake with %s failed: %s", inspection->host,
                    result == -EPROTO  ? openssl_reason()
                    : result == -EPIPE ? "it closed the connection"
                                       : strerror(-result));
    stream_reset(TAKE_PTR(inspection->server));
    answer_client(inspection);
}

static void await_verdict(struct inspection *inspection)
{
    const char *data;
    const ssize_t size = stream_peek(inspection->server, &data);

    if (size > 0 || !tls_awaits_certificate(inspection->server_ssl))
        answer_client(inspection);
    else if (size != -EAGAIN)
        fail_server(inspection, -EPIPE);
}

static void on_server_ready(void *context)
{
    struct inspection *inspection = context;

    if (inspection->stage == STAGE_SERVER) {
        const int result = stream_handshake(inspection->server);

        if (result < 0) {
            if (result != -EAGAIN)
                fail_server(inspection, result);
            return;
        }
        stream_flush(inspection->server);
        if (!tls_awaits_certificate(inspection->server_ssl) ||
            SSL_version(inspection->server_ssl) < TLS1_3_VERSION) {
            answer_client(inspection);
            return;
        }
        enter(inspection, STAGE_VERDICT, VERDICT_SECONDS);
    }
    await_verdict(inspection);
}

static void on_dialled(void *context, struct stream *server, const struct refusal *refusal)
{
    struct inspection *inspection = context;

    inspection->dial = NULL;
    inspection->server = server;
    if (!server) {
        inspection->failure = *refusal;
        answer_client(inspection);
        return;
    }
    inspection->server_ssl =
        tls_new_for_server(inspection->host, inspection->site.to.port, &inspection->offer);
    if (!inspection->server_ssl) {
        gate_refuse_site(&inspection->site, REASON_NO_RESOURCES, 0, openssl_reason(), NULL);
        finish(inspection);
        return;
    }
    enter(inspection, STAGE_SERVER, HANDSHAKE_SECONDS);
    stream_start_tls(server, inspection->server_ssl);
    stream_watch(server, on_server_ready, inspection);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct inspection *inspection = context;

    (void)fd, (void)what;
    if (inspection->stage == STAGE_SERVER)
        fail_server(inspection, -ETIMEDOUT);
    else if (inspection->stage == STAGE_VERDICT)
        answer_client(inspection);
    else
        finish(inspection);
}

void inspect_start(struct stream *client, SSL *ssl, const struct site *site)
{
    struct inspection *inspection = xcalloc(1, sizeof(*inspection));
    const struct inet_text address = inet_format(&site->to.address);

    inspection->site = *site;
    snprintf(inspection->host, sizeof(inspection->host), "%s",
             *site->name ? site->name : address.text);
    inspection->offer = tls_hello_protocols(ssl);
    inspection->timer = evtimer_new(gate_loop(), on_timer, inspection);
    inspection->client = client;
    inspection->client_ssl = ssl;
    inspection->dial = dial_start(site, on_dialled, inspection);
    stream_start_tls(client, ssl);
    stream_watch(client, on_client_ready, inspection);
}
