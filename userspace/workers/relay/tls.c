#include "workers/relay/tls.h"

#include <string.h>
#include <time.h>

#include "base/alloc.h"
#include "base/inet.h"
#include "workers/relay/authority.h"
#include "workers/relay/pem.h"
#include "workers/relay/sessions.h"
#include "workers/relay/trust.h"

/* The plainest first. */
static const char *const known_protocols[] = {"http/1.1", "h2", "http/1.0"};

/* Of a connection to a server. */
struct upstream {
    char *key; /* of its sessions */
    bool awaits_certificate;
};

/* Nothing is parsed or set up in a sandbox that has no authority. */
static struct {
    char *ca_cert, *ca_key, *upstream_ca;
    struct authority *authority;
    SSL_CTX *for_clients, *for_servers;
    int upstream_index;
} tls;

int tls_prepare(struct error *error)
{
    /* OpenSSL's dates make libc read the time zone. */
    tzset();
    /* The host's choice of providers, versions and ciphers binds the relay too. */
    if (!OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CONFIG, NULL))
        return error_set(error, -EIO, "cannot load OpenSSL's configuration: %s", openssl_reason());
    trust_read_host();
    return 0;
}

static bool replace(char **place, const char *text)
{
    if (*place && strcmp(*place, text) == 0)
        return false;
    free(*place);
    *place = xstrdup(text);
    return true;
}

void tls_configure(const char *ca_cert, const char *ca_key, const char *upstream_ca)
{
    const bool has_new_certificate = replace(&tls.ca_cert, ca_cert);

    if (replace(&tls.ca_key, ca_key) || has_new_certificate)
        authority_free(TAKE_PTR(tls.authority));
    if (replace(&tls.upstream_ca, upstream_ca) && tls.for_servers) {
        SSL_CTX_free(TAKE_PTR(tls.for_servers));
        sessions_clear();
    }
}

static SSL_CTX *new_context(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);

    if (!context)
        return NULL;
    if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION)
        SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    return context;
}

static const char *find_protocol(const unsigned char *name, size_t length)
{
    for (size_t i = 0; i < ARRAY_SIZE(known_protocols); i++)
        if (strlen(known_protocols[i]) == length && memcmp(known_protocols[i], name, length) == 0)
            return known_protocols[i];
    return NULL;
}

static bool has_protocol(const struct protocols *offer, const char *protocol)
{
    for (unsigned i = 0; i < offer->size; i += 1 + offer->list[i])
        if (find_protocol(&offer->list[i + 1], offer->list[i]) == protocol)
            return true;
    return false;
}

const char *tls_plainest_protocol(const struct protocols *offer)
{
    for (size_t i = 0; i < ARRAY_SIZE(known_protocols); i++)
        if (has_protocol(offer, known_protocols[i]))
            return known_protocols[i];
    return NULL;
}

const char *tls_chosen_protocol(const SSL *ssl)
{
    const unsigned char *name;
    unsigned length;

    SSL_get0_alpn_selected(ssl, &name, &length);
    return find_protocol(name, length);
}

/* Towards clients. The application data is NULL until tls_accept_as(), and then the protocol. */

/* NOLINTNEXTLINE(readability-non-const-parameter): OpenSSL sets the type. */
static int on_hello(SSL *ssl, int *alert, void *context)
{
    (void)alert, (void)context;
    return SSL_get_app_data(ssl) ? SSL_CLIENT_HELLO_SUCCESS : SSL_CLIENT_HELLO_RETRY;
}

static int on_protocols(SSL *ssl, const unsigned char **chosen, unsigned char *length,
                        const unsigned char *offer, unsigned size, void *context)
{
    const char *protocol = SSL_get_app_data(ssl);

    (void)offer, (void)size, (void)context;
    *chosen = (const unsigned char *)protocol;
    *length = strlen(protocol);
    return *length ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

SSL *tls_new_for_client(void)
{
    if (!tls.for_clients) {
        tls.for_clients = new_context(TLS_server_method());
        if (!tls.for_clients)
            return NULL;
        SSL_CTX_set_client_hello_cb(tls.for_clients, on_hello, NULL);
        SSL_CTX_set_alpn_select_cb(tls.for_clients, on_protocols, NULL);
        SSL_CTX_set_session_cache_mode(tls.for_clients, SSL_SESS_CACHE_OFF);
        SSL_CTX_set_num_tickets(tls.for_clients, 1);
    }

    SSL *ssl = SSL_new(tls.for_clients);
    if (ssl)
        SSL_set_accept_state(ssl);
    return ssl;
}

/* OpenSSL hands these two extensions over raw. Each is a list behind its 16-bit size. */
static bool is_sized(const unsigned char *data, size_t size)
{
    return size > 2 && (size_t)(data[0] << 8 | data[1]) == size - 2;
}

bool tls_hello_name(SSL *ssl, const char **name, size_t *length)
{
    const unsigned char *data;
    size_t size;

    *length = 0;
    if (!SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &data, &size))
        return true;
    if (!is_sized(data, size) || data[2] != TLSEXT_NAMETYPE_host_name ||
        !is_sized(data + 3, size - 3))
        return false;
    *name = (const char *)data + 5;
    *length = size - 5;
    return true;
}

struct protocols tls_hello_protocols(SSL *ssl)
{
    struct protocols offer = {0};
    const unsigned char *data;
    size_t size;

    if (!SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_application_layer_protocol_negotiation, &data,
                                   &size) ||
        !is_sized(data, size))
        return offer;
    for (size_t i = 2; i < size && data[i] < size - i; i += 1 + data[i]) {
        const char *protocol = find_protocol(&data[i + 1], data[i]);

        if (protocol && !has_protocol(&offer, protocol)) {
            memcpy(offer.list + offer.size, &data[i], 1 + data[i]);
            offer.size += 1 + data[i];
        }
    }
    return offer;
}

int tls_accept_as(SSL *ssl, const char *host, const char *protocol, struct error *error)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];

    if (!tls.ca_cert || !*tls.ca_cert)
        return error_set(error, -ENOKEY, "the sandbox has no certificate authority");
    if (!tls.authority && authority_load(tls.ca_cert, tls.ca_key, &tls.authority, error) < 0)
        return -EINVAL;
    ERR_clear_error();
    /* A session resumes only under the context that it began with, so only for its own name. */
    if (!SHA256((const unsigned char *)host, strlen(host), digest) ||
        !SSL_set_session_id_context(ssl, digest, sizeof(digest)) ||
        authority_certify(tls.authority, host, ssl) < 0)
        return error_set(error, -EIO, "cannot make a certificate for %s: %s", host,
                         openssl_reason());
    SSL_set_app_data(ssl, protocol ?: "");
    return 0;
}

/* Towards servers. */

static struct upstream *upstream_of(const SSL *ssl)
{
    return SSL_get_ex_data(ssl, tls.upstream_index);
}

static void free_upstream(void *ssl, void *pointer, CRYPTO_EX_DATA *data, int index, long number,
                          void *context)
{
    struct upstream *upstream = pointer;

    (void)ssl, (void)data, (void)index, (void)number, (void)context;
    if (upstream)
        free(upstream->key);
    free(upstream);
}

static int verify_chain(X509_STORE_CTX *chain, void *context)
{
    const certificate_list *sent = X509_STORE_CTX_get0_untrusted(chain);

    (void)context;
    for (int i = 0; i < sk_X509_num(sent); i++)
        trust_add_issuers(X509_STORE_CTX_get0_store(chain), sk_X509_value(sent, i));
    return X509_verify_cert(chain) > 0;
}

static int on_certificate_request(SSL *ssl, X509 **certificate, EVP_PKEY **key)
{
    (void)certificate, (void)key;
    upstream_of(ssl)->awaits_certificate = true;
    return 0;
}

bool tls_awaits_certificate(const SSL *ssl)
{
    return upstream_of(ssl)->awaits_certificate;
}

static int on_session(SSL *ssl, SSL_SESSION *session)
{
    upstream_of(ssl)->awaits_certificate = false;
    if (SSL_get_SSL_CTX(ssl) == tls.for_servers)
        sessions_keep(upstream_of(ssl)->key, session, !SSL_session_reused(ssl));
    return 0;
}

/* The daemon has had the text checked. Were it bad, fewer servers would verify. */
static void add_upstream_authorities(X509_STORE *store)
{
    CLEANUP(certificate_list_freep) certificate_list *list = NULL;
    struct error error;

    if (!tls.upstream_ca || pem_read_certificates(tls.upstream_ca, "", &list, &error) < 0)
        return;
    for (int i = 0; i < sk_X509_num(list); i++)
        X509_STORE_add_cert(store, sk_X509_value(list, i));
}

static SSL_CTX *new_context_for_servers(void)
{
    SSL_CTX *context = new_context(TLS_client_method());

    if (!context)
        return NULL;
    if (!tls.upstream_index)
        tls.upstream_index = SSL_get_ex_new_index(0, NULL, NULL, NULL, free_upstream);
    add_upstream_authorities(SSL_CTX_get_cert_store(context));
    /* As in curl, a trusted certificate need not be a root. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_cert_verify_callback(context, verify_chain, NULL);
    SSL_CTX_set_client_cert_cb(context, on_certificate_request);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
    SSL_CTX_sess_set_new_cb(context, on_session);
    return context;
}

/* OpenSSL lets no wildcard match a label with an underscore, while curl and Go do. */
static bool expect_wildcard(X509_VERIFY_PARAM *wanted, const char *host)
{
    const char *parent = strchrnul(host, '.');

    if (!memchr(host, '_', parent - host) || !*parent || !strchr(parent + 1, '.'))
        return true;

    AUTO_FREE char *wildcard = xasprintf("*%s", parent);
    return X509_VERIFY_PARAM_add1_host(wanted, wildcard, 0);
}

static bool expect_host(SSL *ssl, const char *host)
{
    X509_VERIFY_PARAM *wanted = SSL_get0_param(ssl);
    struct address address;

    if (inet_parse(host, &address) == 0)
        return X509_VERIFY_PARAM_set1_ip_asc(wanted, host);
    X509_VERIFY_PARAM_set_hostflags(wanted, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return X509_VERIFY_PARAM_set1_host(wanted, host, 0) && expect_wildcard(wanted, host) &&
           SSL_set_tlsext_host_name(ssl, host);
}

SSL *tls_new_for_server(const char *host, uint16_t port, const struct protocols *offer)
{
    if (!tls.for_servers)
        tls.for_servers = new_context_for_servers();

    SSL *ssl = SSL_new(tls.for_servers);
    struct upstream *upstream = xcalloc(1, sizeof(*upstream));

    if (!ssl || !expect_host(ssl, host) ||
        SSL_set_alpn_protos(ssl, offer->list, offer->size) != 0 ||
        !SSL_set_ex_data(ssl, tls.upstream_index, upstream)) {
        SSL_free(ssl);
        free(upstream);
        return NULL;
    }
    upstream->key = xasprintf("%s %u", host, port);
    SSL_set_connect_state(ssl);
    sessions_offer(upstream->key, ssl);
    return ssl;
}

void tls_warm_up(void)
{
    struct error error;

    if (!tls.ca_cert || !*tls.ca_cert)
        return;
    /* What fails here is tried again for a connection, and reported then. */
    if (!tls.authority)
        authority_load(tls.ca_cert, tls.ca_key, &tls.authority, &error);
    if (!tls.for_servers)
        tls.for_servers = new_context_for_servers();
    SSL_free(tls_new_for_client());
    trust_index();
    ERR_clear_error();
}
