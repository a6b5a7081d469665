#include "platform/webhook/certificate.h"

#include <openssl/rand.h>

#include "base/alloc.h"
#include "workers/relay/pem.h"

#define LIFETIME_DAYS 365

static bool describe(X509 *certificate, const char *host)
{
    AUTO_FREE char *name = xasprintf("DNS:%s", host);
    X509_EXTENSION *names = X509V3_EXT_nconf_nid(NULL, NULL, NID_subject_alt_name, name);
    X509_NAME *subject = X509_get_subject_name(certificate);
    uint64_t serial;
    const bool is_done =
        names && X509_add_ext(certificate, names, -1) &&
        X509_set_version(certificate, X509_VERSION_3) &&
        RAND_bytes((unsigned char *)&serial, sizeof(serial)) == 1 &&
        ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) &&
        /* The API server's clock may be behind. */
        X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, NULL) &&
        X509_time_adj_ex(X509_getm_notAfter(certificate), LIFETIME_DAYS, 0, NULL) &&
        X509_NAME_add_entry_by_NID(subject, NID_commonName, MBSTRING_ASC,
                                   (const unsigned char *)"egressctl-webhook", -1, -1, 0) &&
        X509_set_issuer_name(certificate, subject);

    X509_EXTENSION_free(names);
    return is_done;
}

int webhook_certificate_make(const char *host, char **certificate, char **key, struct error *error)
{
    CLEANUP(EVP_PKEY_freep) EVP_PKEY *pair = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
    CLEANUP(X509_freep) X509 *made = X509_new();
    struct text_stream public, private;

    if (!pair || !made || !describe(made, host) || !X509_set_pubkey(made, pair) ||
        X509_sign(made, pair, EVP_sha256()) <= 0)
        return error_set(error, -EIO, "cannot make a certificate: %s", openssl_reason());
    PEM_write_X509(text_stream_open(&public), made);
    PEM_write_PrivateKey(text_stream_open(&private), pair, NULL, NULL, 0, NULL, NULL);
    *certificate = text_stream_close(&public);
    *key = text_stream_close(&private);
    return 0;
}

struct parsed {
    certificate_list *list;
    X509 *certificate; /* the first of them */
    EVP_PKEY *key;
};

static void parsed_clear(struct parsed *parsed)
{
    sk_X509_pop_free(parsed->list, X509_free);
    EVP_PKEY_free(parsed->key);
    ERR_clear_error();
}

static int parse(const char *certificate, const char *key, struct parsed *parsed,
                 struct error *error)
{
    const int result =
        pem_read_certificates(certificate ?: "", "the certificate", &parsed->list, error);

    if (result < 0)
        return result;
    parsed->certificate = sk_X509_value(parsed->list, 0);
    return pem_read_key(key ?: "", "the key", &parsed->key, error);
}

bool webhook_certificate_lasts(const char *certificate, const char *key, const char *host, int days)
{
    CLEANUP(parsed_clear) struct parsed parsed = {0};
    struct error error;
    int days_left, seconds_left;

    return parse(certificate, key, &parsed, &error) == 0 &&
           X509_check_private_key(parsed.certificate, parsed.key) == 1 &&
           X509_check_host(parsed.certificate, host, 0, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT,
                           NULL) == 1 &&
           ASN1_TIME_diff(&days_left, &seconds_left, NULL,
                          X509_get0_notAfter(parsed.certificate)) &&
           days_left >= days && seconds_left >= 0;
}

int webhook_certificate_use(SSL_CTX *tls, const char *certificate, const char *key,
                            struct error *error)
{
    CLEANUP(parsed_clear) struct parsed parsed = {0};
    const int result = parse(certificate, key, &parsed, error);

    if (result == 0 && SSL_CTX_use_cert_and_key(tls, parsed.certificate, parsed.key, NULL, 1) != 1)
        return error_set(error, -EINVAL, "cannot use the certificate: %s", openssl_reason());
    return result;
}
