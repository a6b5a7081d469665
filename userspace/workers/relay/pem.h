/* Certificates and keys that a person has supplied. `what` names the text in a message. */
#pragma once

#include "base/error.h"
#include "workers/relay/openssl.h"

/* At least one. Blocks of other kinds are skipped. */
int pem_read_certificates(const char *text, const char *what, certificate_list **list,
                          struct error *error);

int pem_read_key(const char *text, const char *what, EVP_PKEY **key, struct error *error);
