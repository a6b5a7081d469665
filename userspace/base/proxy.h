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

/*
 * Returns 0, or -EINVAL and a message that never has the password. If only the scheme is at fault,
 * as with socks5://, `url` has the host and the port all the same. Otherwise the port is then 0.
 */
int proxy_url_parse(const char *text, struct proxy_url *url, struct error *error);

/* "http://HOST:PORT", with no credentials. The caller frees it. */
char *proxy_url_format(const struct proxy_url *url);

/* "HOST:PORT". The caller frees it. */
char *proxy_url_endpoint(const struct proxy_url *url);

/* A URL of any scheme, or of none, less its user and password. The caller frees it. */
char *proxy_without_credentials(const char *text);

/*
 * Whether `list`, in the form of NO_PROXY or NULL, has this name or address literal. An entry with
 * a port counts for every port, since a name's route is chosen when it is looked up.
 */
bool proxy_is_bypassed(const char *list, const char *host);
