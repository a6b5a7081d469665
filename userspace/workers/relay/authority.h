/* A sandbox's certificate authority. */
#pragma once

#include "base/error.h"

/* `egressctl-relay authority`: prints a new certificate and then its key, as PEM. */
int authority_print_new(struct error *error);

/* `egressctl-relay check`: whether these texts, as for tls_configure(), would serve. */
int authority_check(const char *ca_cert, const char *ca_key, const char *upstream_ca,
                    struct error *error);

struct authority;
struct ssl_st;

int authority_load(const char *ca_cert, const char *ca_key, struct authority **authority,
                   struct error *error);

/* Takes NULL. */
void authority_free(struct authority *authority);

/* Gives `ssl` a certificate for a name or an address literal. */
int authority_certify(struct authority *authority, const char *host, struct ssl_st *ssl);
