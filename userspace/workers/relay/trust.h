/* The host's trust store. Parsing all of it is slow, so each authority waits until it is needed. */
#pragma once

#include "workers/relay/openssl.h"

/* Reads the files. A host may have none. */
void trust_read_host(void);

/* Does ahead of time what the first trust_add_issuers() would. */
void trust_index(void);

/* Adds to `store` those of the host's authorities that could stand behind this certificate. */
void trust_add_issuers(X509_STORE *store, const X509 *certificate);
