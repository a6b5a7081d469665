/* TLS sessions to resume with servers, which saves parsing and verifying their certificates. */
#pragma once

#include <stdbool.h>

#include "workers/relay/openssl.h"

/* `key` has the name that was verified. `is_fresh` if that was in this session's own handshake. */
void sessions_keep(const char *key, const SSL_SESSION *session, bool is_fresh);

void sessions_offer(const char *key, SSL *ssl);
void sessions_clear(void);
