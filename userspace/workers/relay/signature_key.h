/* An Ed25519 key, and the HTTP message signatures (RFC 9421) that it makes. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/strings.h"
#include "workers/relay/openssl.h"

#define SIGNATURE_KEY_TEXT_SIZE 48 /* 32 bytes in base64 */

struct signature_key {
    EVP_PKEY *pair;
    char x[SIGNATURE_KEY_TEXT_SIZE];  /* the public key, as a JWK has it */
    char id[SIGNATURE_KEY_TEXT_SIZE]; /* that JWK's thumbprint */
};

/* From PEM or a JWK. `what` names the text in a message, which quotes none of it. */
int signature_key_read(const char *text, const char *what, struct signature_key *key,
                       struct error *error);
void signature_key_clear(struct signature_key *key);

/* The public half. */
json_t *signature_key_jwk(const struct signature_key *key);

/* The members of Signature-Input and of Signature. Both are NULL if signing failed. */
struct signature {
    char *input, *value;
};

/* `components` has each identifier as it is serialized, with its value. */
struct signature signature_make(const struct signature_key *key, const char *label,
                                const struct labels *components, const char *parameters);
void signature_clear(struct signature *signature);

/* Those that Web Bot Auth requires. The caller frees them. */
char *signature_parameters(const struct signature_key *key, time_t now, time_t seconds,
                           const char *tag);
