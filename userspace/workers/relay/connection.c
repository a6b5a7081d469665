#include "workers/relay/connection.h"

#include <llhttp.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/inet.h"
#include "workers/relay/fields.h"
#include "workers/relay/http1.h"
#include "workers/relay/inspect.h"
#include "workers/relay/openssl.h"
#include "workers/relay/tls.h"
#include "workers/relay/tunnel.h"

#define MAX_OPENING_BYTES ((size_t)256 * 1024)
#define SERVER_FIRST_NS (300 * NS_PER_MS)
#define OPENING_NS (300 * NS_PER_SECOND)

enum opening {
    OPENING_UNKNOWN, /* so far */
    OPENING_TLS,
    OPENING_HTTP,
    OPENING_OTHER,
};

/* Nothing is consumed until the route is known, so that a tunnel can send it all. */
struct newcomer {
    struct stream *client;
    struct site site;
    struct event *timer;
    bool admits_silence;
    size_t seen; /* bytes that a parser has had */
    SSL *ssl;
    llhttp_t parser;
};

static void finish(struct newcomer *newcomer)
{
    stream_reset(newcomer->client);
    SSL_free(newcomer->ssl);
    event_free(newcomer->timer);
    free(newcomer);
}

static void set_timer(struct newcomer *newcomer, uint64_t delay_ns)
{
    const struct timeval delay = clock_timeval(delay_ns);

    evtimer_add(newcomer->timer, &delay);
}

static void refuse(struct newcomer *newcomer)
{
    static const unsigned char alert[] = {
        SSL3_RT_ALERT, 3, 3, 0, 2, SSL3_AL_FATAL, SSL_AD_ACCESS_DENIED,
    };

    if (newcomer->ssl)
        stream_write(newcomer->client, alert, sizeof(alert));
    finish(newcomer);
}

static void route(struct newcomer *newcomer, enum form form)
{
    struct refusal refusal;

    newcomer->site.form = form;

    const enum gate_route way = gate_route(&newcomer->site, &refusal);
    if (way == GATE_PASS) {
        newcomer->site.is_passed_on = true;
        tunnel_start(TAKE_PTR(newcomer->client), &newcomer->site);
    } else if (way == GATE_INSPECT && form == FORM_TLS) {
        stream_consume(newcomer->client, newcomer->seen - BIO_pending(SSL_get_rbio(newcomer->ssl)));
        inspect_start(TAKE_PTR(newcomer->client), TAKE_PTR(newcomer->ssl), &newcomer->site);
    } else {
        refuse(newcomer);
        return;
    }
    finish(newcomer);
}

/* Leaves `name` empty for a hello with none. Some clients put a bare address there. */
static bool read_name(SSL *ssl, char name[NAME_SIZE])
{
    struct address address;
    const char *text = "";
    size_t length;
    uint16_t port;

    if (!tls_hello_name(ssl, &text, &length) || length >= NAME_SIZE || memchr(text, '\0', length))
        return false;
    memcpy(name, text, length);
    name[length] = '\0';
    if (!length || inet_parse(name, &address) == 0)
        return true;
    return !memchr(text, ':', length) && fields_parse_authority(text, length, name, &port);
}

static void route_hello(struct newcomer *newcomer)
{
    struct site *site = &newcomer->site;
    struct address address;
    char name[NAME_SIZE];

    if (!read_name(newcomer->ssl, name)) {
        route(newcomer, FORM_ANY);
        return;
    }

    const bool is_bound = *site->name && inet_parse(site->name, &address) < 0;
    if (*name && is_bound && strcmp(name, site->name) != 0) {
        AUTO_FREE char *why =
            xasprintf("the TLS hello names %s, in a tunnel to %s", name, site->name);

        site->form = FORM_TLS;
        memcpy(site->name, name, sizeof(name));
        gate_refuse_site(site, REASON_WRONG_NAME, 0, why, NULL);
        refuse(newcomer);
        return;
    }
    if (*name)
        memcpy(site->name, name, sizeof(name));
    route(newcomer, FORM_TLS);
}

static enum opening read_hello(struct newcomer *newcomer, const char *data, size_t size)
{
    if (!newcomer->ssl) {
        newcomer->ssl = tls_new_for_client();
        if (!newcomer->ssl)
            return OPENING_OTHER;
        SSL_set_bio(newcomer->ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_null()));
        set_timer(newcomer, OPENING_NS);
    }
    BIO_write(SSL_get_rbio(newcomer->ssl), data, (int)size);
    ERR_clear_error();
    switch (SSL_get_error(newcomer->ssl, SSL_do_handshake(newcomer->ssl))) {
    case SSL_ERROR_WANT_CLIENT_HELLO_CB:
        return OPENING_TLS;
    case SSL_ERROR_WANT_READ:
        return OPENING_UNKNOWN;
    default:
        return OPENING_OTHER;
    }
}

/* A request line is whole once its version is. */
static enum opening read_request_line(llhttp_t *parser, const char *data, size_t size)
{
    const llhttp_errno_t result = llhttp_execute(parser, data, size);

    if (parser->data)
        return OPENING_HTTP;
    return result == HPE_OK && !parser->http_minor ? OPENING_UNKNOWN : OPENING_OTHER;
}

static int on_version(llhttp_t *parser)
{
    if (parser->http_major == 1)
        parser->data = parser;
    return -1;
}

static enum opening classify(struct newcomer *newcomer, const char *data, size_t size)
{
    const size_t seen = newcomer->seen;

    newcomer->seen = size;
    if (data[0] == SSL3_RT_HANDSHAKE && (size == 1 || data[1] == SSL3_VERSION_MAJOR))
        return read_hello(newcomer, data + seen, size - seen);
    if (data[0] == SSL3_RT_HANDSHAKE)
        return OPENING_OTHER;
    if (!newcomer->admits_silence)
        return OPENING_HTTP;
    return read_request_line(&newcomer->parser, data + seen, size - seen);
}

static void on_ready(void *context)
{
    struct newcomer *newcomer = context;
    enum opening opening = OPENING_UNKNOWN;

    while (opening == OPENING_UNKNOWN && newcomer->seen < MAX_OPENING_BYTES) {
        const char *data;
        const ssize_t size =
            (newcomer->seen ? stream_peek_more : stream_peek)(newcomer->client, &data);

        if (size == -EAGAIN)
            return;
        if (size < 0 || (!size && !newcomer->admits_silence)) {
            stream_close(TAKE_PTR(newcomer->client));
            finish(newcomer);
            return;
        }
        opening = size ? classify(newcomer, data, size) : OPENING_OTHER;
    }
    if (opening == OPENING_TLS) {
        route_hello(newcomer);
    } else if (opening == OPENING_HTTP) {
        newcomer->site.form = FORM_HTTP;
        http1_serve_plain(TAKE_PTR(newcomer->client), &newcomer->site);
        finish(newcomer);
    } else {
        route(newcomer, FORM_ANY);
    }
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct newcomer *newcomer = context;

    (void)fd, (void)what;
    if (newcomer->admits_silence)
        route(newcomer, FORM_ANY);
    else
        finish(newcomer);
}

void connection_start(struct stream *client, const struct site *site)
{
    static const llhttp_settings_t settings = {.on_version_complete = on_version};
    const enum gate_silence silence = gate_silence(site);
    struct newcomer *newcomer = xcalloc(1, sizeof(*newcomer));

    newcomer->client = client;
    newcomer->site = *site;
    newcomer->timer = evtimer_new(gate_loop(), on_timer, newcomer);
    newcomer->admits_silence = silence != SILENCE_REFUSED;
    llhttp_init(&newcomer->parser, HTTP_REQUEST, &settings);

    /* A browser connects well before it speaks, and must not lose its inspection by that. */
    const bool may_hear_server = silence == SILENCE_ADMITTED ||
                                 (silence == SILENCE_SHARED && !port_shows_name(site->to.port));

    set_timer(newcomer, may_hear_server ? SERVER_FIRST_NS : OPENING_NS);
    stream_watch(client, on_ready, newcomer);
}
