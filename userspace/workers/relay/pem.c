#include "workers/relay/pem.h"

#include <stdbool.h>
#include <string.h>

/* OpenSSL itself skips a byte order mark before a block, and carriage returns. */

/* NOLINTNEXTLINE(readability-non-const-parameter): OpenSSL sets the type. */
static int refuse_password(char *buffer, int size, int is_writing, void *was_asked)
{
    (void)buffer, (void)size, (void)is_writing;
    *(bool *)was_asked = true;
    return -1;
}

int pem_read_certificates(const char *text, const char *what, certificate_list **list,
                          struct error *error)
{
    CLEANUP(BIO_freep) BIO *bio = BIO_new_mem_buf(text, -1);
    CLEANUP(certificate_list_freep) certificate_list *found = sk_X509_new_null();
    bool is_encrypted = false;
    X509 *certificate;

    ERR_clear_error();
    while ((certificate = PEM_read_bio_X509_AUX(bio, NULL, refuse_password, &is_encrypted)))
        sk_X509_push(found, certificate);
    if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
        return error_set(error, -EINVAL, "certificate %d of %s is damaged: %s",
                         sk_X509_num(found) + 1, what, openssl_reason());
    ERR_clear_error();
    if (sk_X509_num(found) <= 0)
        return error_set(error, -EINVAL,
                         "%s is not a certificate in PEM form (-----BEGIN CERTIFICATE-----); "
                         "`openssl x509 -inform der` converts a binary one",
                         what);
    *list = TAKE_PTR(found);
    return 0;
}

int pem_read_key(const char *text, const char *what, EVP_PKEY **key, struct error *error)
{
    CLEANUP(BIO_freep) BIO *bio = BIO_new_mem_buf(text, -1);
    bool is_encrypted = false;

    *key = PEM_read_bio_PrivateKey(bio, NULL, refuse_password, &is_encrypted);
    ERR_clear_error();
    if (*key)
        return 0;
    if (is_encrypted)
        return error_set(error, -EINVAL,
                         "%s is encrypted; `openssl pkey -in FILE` prints it with no passphrase",
                         what);
    if (strstr(text, "PRIVATE KEY-----"))
        return error_set(error, -EINVAL, "the private key in %s is damaged", what);
    return error_set(error, -EINVAL,
                     "%s is not a private key in PEM form (-----BEGIN PRIVATE KEY-----)", what);
}
