#include "workers/relay/authority.h"

#include <openssl/rand.h>
#include <string.h>
#include <uthash.h>

#include "base/alloc.h"
#include "base/inet.h"
#include "workers/relay/pem.h"

#define DAY_SECONDS (24L * 60 * 60)
#define AUTHORITY_DAYS 3650
#define LEAF_DAYS 30
#define LEAF_RENEWAL_SECONDS (7 * DAY_SECONDS)
#define BACKDATED_DAYS 2 /* for a workload whose clock is behind */
#define MAX_LEAVES 256

struct leaf {
    char *host;
    X509 *certificate;
    time_t made;
    UT_hash_handle hh;
};

struct authority {
    X509 *certificate;
    EVP_PKEY *key;
    certificate_list *chain; /* what a client needs between a leaf and its root */
    EVP_PKEY *leaf_key;
    struct leaf *leaves; /* the oldest first */
};

static EVP_PKEY *new_key(void)
{
    return EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
}

static bool add_extension(X509 *certificate, X509 *issuer, int nid, const char *value)
{
    X509V3_CTX context = {0};

    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);

    X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, nid, value);
    const bool is_added = extension && X509_add_ext(certificate, extension, -1);

    X509_EXTENSION_free(extension);
    return is_added;
}

static bool add_to_subject(X509 *certificate, int nid, const char *text)
{
    return X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), nid, MBSTRING_ASC,
                                      (const unsigned char *)text, -1, -1, 0);
}

/* Leaves out a common name that is too long for one. Clients read the alternative name. */
static X509 *new_certificate(const char *common_name, EVP_PKEY *key, int days)
{
    CLEANUP(X509_freep) X509 *certificate = X509_new();
    unsigned char serial[16];

    if (!certificate || !key || RAND_bytes(serial, sizeof(serial)) != 1)
        return NULL;
    serial[0] = (serial[0] & 0x3f) | 0x40; /* positive, with no leading zero */
    if (!X509_set_version(certificate, X509_VERSION_3) ||
        !ASN1_STRING_set(X509_get_serialNumber(certificate), serial, sizeof(serial)) ||
        !X509_time_adj_ex(X509_getm_notBefore(certificate), -BACKDATED_DAYS, 0, NULL) ||
        !X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, NULL) ||
        !add_to_subject(certificate, NID_organizationName, "egressctl") ||
        (strlen(common_name) <= ub_common_name &&
         !add_to_subject(certificate, NID_commonName, common_name)) ||
        !X509_set_pubkey(certificate, key) ||
        !add_extension(certificate, NULL, NID_subject_key_identifier, "hash"))
        return NULL;
    return TAKE_PTR(certificate);
}

static bool sign(X509 *certificate, X509 *issuer, EVP_PKEY *key)
{
    const bool has_own_digest = EVP_PKEY_is_a(key, "ED25519") || EVP_PKEY_is_a(key, "ED448");
    const bool names_key = X509_get_ext_by_NID(issuer, NID_subject_key_identifier, -1) >= 0;

    return X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) &&
           add_extension(certificate, issuer, NID_authority_key_identifier,
                         names_key ? "keyid:always" : "issuer:always") &&
           X509_sign(certificate, key, has_own_digest ? NULL : EVP_sha256()) > 0;
}

/* Stores find an issuer by its subject, so two sandboxes' must differ. */
static X509 *new_root(EVP_PKEY *key)
{
    unsigned long long id;

    if (RAND_bytes((unsigned char *)&id, sizeof(id)) != 1)
        return NULL;

    AUTO_FREE char *name = xasprintf("egressctl sandbox authority %016llx", id);
    CLEANUP(X509_freep) X509 *root = new_certificate(name, key, AUTHORITY_DAYS);

    if (!root || !add_extension(root, root, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") ||
        !add_extension(root, root, NID_key_usage, "critical,keyCertSign,cRLSign") ||
        !sign(root, root, key))
        return NULL;
    return TAKE_PTR(root);
}

int authority_print_new(struct error *error)
{
    CLEANUP(EVP_PKEY_freep) EVP_PKEY *key = new_key();
    CLEANUP(X509_freep) X509 *root = new_root(key);

    if (!root)
        return error_set(error, -EIO, "cannot make a certificate authority: %s", openssl_reason());
    if (!PEM_write_X509(stdout, root) ||
        !PEM_write_PrivateKey(stdout, key, NULL, NULL, 0, NULL, NULL) || fflush(stdout) != 0)
        return error_set(error, -EIO, "cannot print the certificate authority");
    return 0;
}

static X509 *new_leaf(struct authority *authority, const char *host)
{
    struct address address;
    X509 *issuer = authority->certificate;
    AUTO_FREE char *name = xasprintf("%s:%s", inet_parse(host, &address) == 0 ? "IP" : "DNS", host);

    if (!authority->leaf_key)
        authority->leaf_key = new_key();

    CLEANUP(X509_freep) X509 *leaf = new_certificate(host, authority->leaf_key, LEAF_DAYS);
    if (!leaf || !add_extension(leaf, issuer, NID_basic_constraints, "critical,CA:FALSE") ||
        !add_extension(leaf, issuer, NID_key_usage, "critical,digitalSignature") ||
        !add_extension(leaf, issuer, NID_ext_key_usage, "serverAuth") ||
        !add_extension(leaf, issuer, NID_subject_alt_name, name) ||
        !sign(leaf, issuer, authority->key))
        return NULL;
    return TAKE_PTR(leaf);
}

static void drop_leaf(struct authority *authority, struct leaf *leaf)
{
    HASH_DEL(authority->leaves, leaf);
    X509_free(leaf->certificate);
    free(leaf->host);
    free(leaf);
}

static X509 *find_leaf(struct authority *authority, const char *host)
{
    const time_t now = time(NULL);
    struct leaf *leaf;

    HASH_FIND_STR(authority->leaves, host, leaf);
    if (leaf && now > leaf->made - DAY_SECONDS && now < leaf->made + LEAF_RENEWAL_SECONDS)
        return leaf->certificate;
    if (leaf || HASH_COUNT(authority->leaves) == MAX_LEAVES)
        drop_leaf(authority, leaf ?: authority->leaves);

    X509 *certificate = new_leaf(authority, host);
    if (!certificate)
        return NULL;
    leaf = xcalloc(1, sizeof(*leaf));
    *leaf = (struct leaf){.host = xstrdup(host), .certificate = certificate, .made = now};
    HASH_ADD_KEYPTR(hh, authority->leaves, leaf->host, strlen(leaf->host), leaf);
    return certificate;
}

int authority_certify(struct authority *authority, const char *host, SSL *ssl)
{
    X509 *leaf = find_leaf(authority, host);

    if (!leaf || !SSL_use_cert_and_key(ssl, leaf, authority->leaf_key, authority->chain, 1))
        return -EIO;
    return 0;
}

void authority_free(struct authority *authority)
{
    struct leaf *leaf, *next;

    if (!authority)
        return;
    HASH_ITER(hh, authority->leaves, leaf, next)
        drop_leaf(authority, leaf);
    X509_free(authority->certificate);
    EVP_PKEY_free(authority->key);
    certificate_list_free(authority->chain);
    EVP_PKEY_free(authority->leaf_key);
    free(authority);
}

DEFINE_CLEANUP(struct authority *, authority_free)

static int check_issuer(X509 *certificate, struct error *error)
{
    if (!(X509_get_extension_flags(certificate) & EXFLAG_CA))
        return error_set(error, -EINVAL,
                         "--ca-cert is not a certificate authority: it lacks "
                         "basicConstraints=CA:TRUE");
    if (!(X509_get_key_usage(certificate) & KU_KEY_CERT_SIGN))
        return error_set(
            error, -EINVAL,
            "--ca-cert is not a certificate authority: its keyUsage lacks keyCertSign");
    if (EVP_PKEY_get_security_bits(X509_get0_pubkey(certificate)) < 112)
        return error_set(error, -EINVAL,
                         "--ca-key is too weak for clients to accept; use P-256, or RSA with at "
                         "least 2048 bits");
    return 0;
}

static int check_dates(const X509 *certificate, struct error *error)
{
    if (X509_cmp_current_time(X509_get0_notAfter(certificate)) <= 0)
        return error_set(error, -EINVAL, "--ca-cert has expired");
    if (X509_cmp_current_time(X509_get0_notBefore(certificate)) >= 0)
        return error_set(error, -EINVAL, "--ca-cert is not valid yet; check this machine's clock");
    return 0;
}

/* The issuer is whichever has the key. The chain begins with it, and leaves roots out. */
static void choose_issuer(struct authority *authority, const certificate_list *all)
{
    authority->chain = sk_X509_new_null();
    for (int i = 0; i < sk_X509_num(all); i++) {
        X509 *certificate = sk_X509_value(all, i);
        const bool is_issuer =
            !authority->certificate && X509_check_private_key(certificate, authority->key);

        if (is_issuer && X509_up_ref(certificate))
            authority->certificate = certificate;
        if (X509_self_signed(certificate, 0) != 1)
            X509_add_cert(authority->chain, certificate,
                          X509_ADD_FLAG_UP_REF | (is_issuer ? X509_ADD_FLAG_PREPEND : 0));
    }
    ERR_clear_error();
}

int authority_load(const char *ca_cert, const char *ca_key, struct authority **authority,
                   struct error *error)
{
    CLEANUP(authority_freep) struct authority *loaded = xcalloc(1, sizeof(*loaded));
    CLEANUP(certificate_list_freep) certificate_list *all = NULL;
    int result = pem_read_certificates(ca_cert, "--ca-cert", &all, error);

    if (result == 0)
        result = pem_read_key(ca_key, "--ca-key", &loaded->key, error);
    if (result < 0)
        return result;
    choose_issuer(loaded, all);
    if (!loaded->certificate)
        return error_set(error, -EINVAL, "--ca-key does not match --ca-cert");
    result = check_issuer(loaded->certificate, error);
    if (result == 0)
        result = check_dates(loaded->certificate, error);
    if (result == 0)
        *authority = TAKE_PTR(loaded);
    return result;
}

int authority_check(const char *ca_cert, const char *ca_key, const char *upstream_ca,
                    struct error *error)
{
    CLEANUP(authority_freep) struct authority *authority = NULL;
    CLEANUP(certificate_list_freep) certificate_list *upstream = NULL;
    int result = 0;

    if (*ca_cert || *ca_key)
        result = authority_load(ca_cert, ca_key, &authority, error);
    if (result == 0 && *upstream_ca)
        result = pem_read_certificates(upstream_ca, "--upstream-ca", &upstream, error);
    return result;
}
