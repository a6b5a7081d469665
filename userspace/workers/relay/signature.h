/* Web Bot Auth: signs requests with a key that the workload never sees. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "workers/relay/head.h"

/* Takes the texts of --sign-key and --sign-agent. Both are empty where nothing is signed. */
int signature_configure(const char *key, const char *agent, struct error *error);

/* For a request over TLS that a `sign` covers. Returns NULL, or a static text if it cannot. */
const char *signature_add(const char *host, uint16_t port, const struct head *head,
                          struct head_edits *edits);
