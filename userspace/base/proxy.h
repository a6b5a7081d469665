/* A company's HTTP proxy, as a URL and a list of exceptions spell it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "address.h"
#include "base/error.h"
#include "verdict.h"

#define PROXY_NONE "none"
#define PROXY_CREDENTIALS_SIZE 1024

struct proxy_url {
    char host[NAME_SIZE]; /* a name in lower case, or an address with no brackets */
    uint16_t port;
    char credentials[PROXY_CREDENTIALS_SIZE]; /* USER:PASSWORD, decoded; or empty */
};

/* Returns 0, or -EINVAL and a message that never has the password. */
int proxy_url_parse(const char *text, struct proxy_url *url, struct error *error);

/* "http://HOST:PORT", with no credentials. The caller frees it. */
char *proxy_url_format(const struct proxy_url *url);

/* Whether `list`, in the form of NO_PROXY or NULL, has this name or address literal. */
bool proxy_is_bypassed(const char *list, const char *host);
