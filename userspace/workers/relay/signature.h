/* Web Bot Auth: signs requests with a key that the workload never sees. */
#pragma once

#include <stdint.h>

#include "workers/relay/head.h"

/* For a request over TLS that a `sign` covers. Returns NULL, or a static text if it cannot. */
const char *signature_add(const char *host, uint16_t port, const struct head *head,
                          struct head_edits *edits);
