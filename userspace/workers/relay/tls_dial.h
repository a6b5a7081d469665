/* The way to a server over TLS, up to a verified handshake. */
#pragma once

#include "workers/relay/gate.h"
#include "workers/relay/stream.h"
#include "workers/relay/tls.h"

#define HANDSHAKE_SECONDS 60
#define REFUSAL_HANDSHAKE "handshake"

struct tls_dial;

/* As dial_done. `protocol` is the server's choice, as a static text, or NULL. */
typedef void tls_dial_done(void *context, struct stream *server, const char *protocol,
                           const struct refusal *refusal);

struct tls_dial *tls_dial_start(const struct site *site, const struct protocols *offer,
                                tls_dial_done *done, void *context);

/* Takes NULL. */
void tls_dial_cancel(struct tls_dial *dial);

/* What a certificate must be for: the site's name, or else its address. */
void tls_dial_host(const struct site *site, char host[NAME_SIZE]);
