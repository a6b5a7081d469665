/* Java's store of trusted certificates, `cacerts`. */
#pragma once

#include "platform/trust/certificates.h"

/*
 * A store with the certificates of `old` and of `added`, which the caller frees. NULL if `old` is
 * neither JKS with the usual password nor PKCS #12 with none. It is JKS, which every Java reads.
 */
char *keystore_extend(struct bytes old, const struct certificates *added, size_t *size);
