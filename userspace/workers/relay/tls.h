/* The relay's two ends of TLS. */
#pragma once

#include "base/error.h"

/* Does all that needs a file, such as reading the host's trust store, before the relay has none. */
int tls_prepare(struct error *error);

/*
 * Each is PEM, or empty. With no authority, nothing can be inspected. May be called again, and open
 * connections keep what they began with.
 */
int tls_configure(const char *ca_cert, const char *ca_key, const char *upstream_ca,
                  struct error *error);
