#include "workers/relay/tls_dial.h"

#include <string.h>

#include "base/alloc.h"
#include "base/inet.h"
#include "workers/relay/dial.h"
#include "workers/relay/openssl.h"

#define VERDICT_SECONDS 1

struct tls_dial {
    struct site site;
    char host[NAME_SIZE];
    struct protocols offer;
    tls_dial_done *done;
    void *context;

    struct event *timer;
    struct dial *dial;
    struct stream *server;
    SSL *ssl; /* the stream owns it */

    /* In TLS 1.3, a server objects to no client certificate after the handshake. */
    bool awaits_verdict;
};

void tls_dial_host(const struct site *site, char host[NAME_SIZE])
{
    snprintf(host, NAME_SIZE, "%s", *site->name ? site->name : inet_format(&site->to.address).text);
}

void tls_dial_cancel(struct tls_dial *dial)
{
    if (!dial)
        return;
    dial_cancel(dial->dial);
    stream_reset(dial->server);
    event_free(dial->timer);
    free(dial);
}

/* `refusal` is NULL for a success. */
static void conclude(struct tls_dial *dial, const struct refusal *refusal)
{
    struct stream *server = refusal ? NULL : TAKE_PTR(dial->server);
    const char *protocol = server ? tls_chosen_protocol(dial->ssl) : NULL;
    tls_dial_done *done = dial->done;
    void *context = dial->context;

    if (server)
        stream_watch(server, NULL, NULL);
    tls_dial_cancel(dial);
    done(context, server, protocol, refusal);
}

static void refuse_certificate(const struct tls_dial *dial, long verdict, struct refusal *refusal)
{
    const bool is_wrong_anyway =
        verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH ||
        verdict == X509_V_ERR_CERT_HAS_EXPIRED || verdict == X509_V_ERR_CERT_NOT_YET_VALID;
    AUTO_FREE char *why = xasprintf(
        "the certificate of %s does not verify: %s; %s", dial->host,
        X509_verify_cert_error_string(verdict),
        is_wrong_anyway ? "the server must replace it, as --upstream-ca only adds authorities"
                        : "if a private authority issued it, pass that with --upstream-ca FILE");

    gate_refuse_site(&dial->site, REASON_BAD_CERTIFICATE, 502, why, refusal);
}

static void fail(struct tls_dial *dial, int result)
{
    const long verdict = SSL_get_verify_result(dial->ssl);
    struct refusal refusal;

    if (verdict != X509_V_OK)
        refuse_certificate(dial, verdict, &refusal);
    else if (tls_awaits_certificate(dial->ssl))
        refusal_set(&refusal, 502, REFUSAL_HANDSHAKE,
                    "%s demands a client certificate, which cannot pass through an inspected "
                    "connection: allow the name with no request rule and no `inspect`",
                    dial->host);
    else
        refusal_set(&refusal, result == -ETIMEDOUT ? 504 : 502, REFUSAL_HANDSHAKE,
                    "the TLS handshake with %s failed: %s", dial->host,
                    result == -EPROTO  ? openssl_reason()
                    : result == -EPIPE ? "it closed the connection"
                                       : strerror(-result));
    conclude(dial, &refusal);
}

static void await_verdict(struct tls_dial *dial)
{
    const char *data;
    const ssize_t size = stream_peek(dial->server, &data);

    if (size > 0 || !tls_awaits_certificate(dial->ssl))
        conclude(dial, NULL);
    else if (size != -EAGAIN)
        fail(dial, -EPIPE);
}

static void on_ready(void *context)
{
    struct tls_dial *dial = context;

    if (!dial->awaits_verdict) {
        const int result = stream_handshake(dial->server);

        if (result < 0) {
            if (result != -EAGAIN)
                fail(dial, result);
            return;
        }
        stream_flush(dial->server);
        if (!tls_awaits_certificate(dial->ssl) || SSL_version(dial->ssl) < TLS1_3_VERSION) {
            conclude(dial, NULL);
            return;
        }
        dial->awaits_verdict = true;
        evtimer_add(dial->timer, &(struct timeval){.tv_sec = VERDICT_SECONDS});
    }
    await_verdict(dial);
}

static void on_dialled(void *context, struct stream *server, const struct refusal *refusal)
{
    struct tls_dial *dial = context;
    struct refusal own;

    dial->dial = NULL;
    dial->server = server;
    if (!server) {
        conclude(dial, refusal);
        return;
    }
    dial->ssl = tls_new_for_server(dial->host, dial->site.to.port, &dial->offer);
    if (!dial->ssl) {
        gate_refuse_site(&dial->site, REASON_NO_RESOURCES, 503, openssl_reason(), &own);
        conclude(dial, &own);
        return;
    }
    evtimer_add(dial->timer, &(struct timeval){.tv_sec = HANDSHAKE_SECONDS});
    stream_start_tls(server, dial->ssl);
    stream_watch(server, on_ready, dial);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct tls_dial *dial = context;

    (void)fd, (void)what;
    if (dial->awaits_verdict)
        conclude(dial, NULL);
    else
        fail(dial, -ETIMEDOUT);
}

struct tls_dial *tls_dial_start(const struct site *site, const struct protocols *offer,
                                tls_dial_done *done, void *context)
{
    struct tls_dial *dial = xcalloc(1, sizeof(*dial));

    dial->site = *site;
    tls_dial_host(site, dial->host);
    dial->offer = *offer;
    dial->done = done;
    dial->context = context;
    dial->timer = evtimer_new(gate_loop(), on_timer, dial);
    dial->dial = dial_start(site, on_dialled, dial);
    return dial;
}
