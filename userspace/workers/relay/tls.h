/* The relay's two ends of TLS. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct protocols {
    unsigned char list[sizeof("_h2_http/1.1_http/1.0")];
    unsigned size;
};

/* Does all that needs a file, such as reading the host's trust store, before the relay has none. */
int tls_prepare(struct error *error);

/*
 * Each is PEM, or empty. With no authority, nothing can be inspected. May be called again, and open
 * connections keep what they began with.
 */
void tls_configure(const char *ca_cert, const char *ca_key, const char *upstream_ca);

/* Does now what the first inspected connection would otherwise do between its round trips. */
void tls_warm_up(void);

struct ssl_st;

/* The end that a client speaks to. It pauses at the hello until tls_accept_as(). May be NULL. */
struct ssl_st *tls_new_for_client(void);

/*
 * While it is paused: the server name as the client spelled it, and of the protocols that it
 * offers those that the relay speaks, in ALPN's form. The first is false for a malformed name, and
 * gives a length of 0 for none.
 */
bool tls_hello_name(struct ssl_st *ssl, const char **name, size_t *length);
struct protocols tls_hello_protocols(struct ssl_st *ssl);

/* Lets the handshake go on, as `host`. `protocol` is static, or NULL for none. */
int tls_accept_as(struct ssl_st *ssl, const char *host, const char *protocol, struct error *error);

/* The end that speaks to a server, and verifies it. May be NULL. */
struct ssl_st *tls_new_for_server(const char *host, uint16_t port, const struct protocols *offer);

/* What the server chose, as a static text, or NULL. */
const char *tls_chosen_protocol(const struct ssl_st *ssl);

/* Of those offered, the one in which a refusal is best told. */
const char *tls_plainest_protocol(const struct protocols *offer);

/* Whether the server has asked for a client's certificate, and no ticket shows that it let go. */
bool tls_awaits_certificate(const struct ssl_st *ssl);
