/* The site that publishes a signer's keys, which the header Signature-Agent names. */
#pragma once

#include <stdint.h>

#include "abi.h"
#include "base/error.h"

#define SIGNATURE_DIRECTORY_PATH "/.well-known/http-message-signatures-directory"

struct signature_agent {
    char authority[NAME_SIZE + sizeof(":65535")];

    /* With one, the header is the draft's dictionary. Else it is the string that Cloudflare reads.
     */
    char label[32];
};

/* Reads "[LABEL=]https://HOST[:PORT]". `what` names the text in a message. */
int signature_agent_read(const char *text, const char *what, struct signature_agent *agent,
                         struct error *error);

/* As RFC 9421 has it for HTTPS. The caller frees it. */
char *signature_authority(const char *host, uint16_t port);
