/* Cleanups and errors for OpenSSL's types. */
#pragma once

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/cleanup.h"

typedef STACK_OF(X509) certificate_list;

static inline void certificate_list_free(certificate_list *list)
{
    sk_X509_pop_free(list, X509_free);
}

DEFINE_CLEANUP(BIO *, BIO_free)
DEFINE_CLEANUP(EVP_PKEY *, EVP_PKEY_free)
DEFINE_CLEANUP(X509 *, X509_free)
DEFINE_CLEANUP(certificate_list *, certificate_list_free)

/* The first cause in the error queue. */
static inline const char *openssl_reason(void)
{
    return ERR_reason_error_string(ERR_peek_error()) ?: "unknown error";
}
