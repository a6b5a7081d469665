/* A sandbox's certificate authority. */
#pragma once

#include "base/error.h"

/* `egressctl-relay authority`: prints a new certificate and then its key, as PEM. */
int authority_print_new(struct error *error);

/* `egressctl-relay check`: whether these texts, as for tls_configure(), would serve. */
int authority_check(const char *ca_cert, const char *ca_key, const char *upstream_ca,
                    struct error *error);
