/* The webhook's certificate, which signs itself. All texts are PEM, and the caller frees them. */
#pragma once

#include <openssl/ssl.h>
#include <stdbool.h>

#include "base/error.h"

int webhook_certificate_make(const char *host, char **certificate, char **key, struct error *error);

/* Whether they belong together, name the host, and have more than that many days left. */
bool webhook_certificate_lasts(const char *certificate, const char *key, const char *host,
                               int days);

/* Connections from now on get this one. */
int webhook_certificate_use(SSL_CTX *tls, const char *certificate, const char *key,
                            struct error *error);
