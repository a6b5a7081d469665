/*
 * Another TLS connection to the server of a client that stays. Servers close idle connections
 * sooner than a person answers an `ask`.
 */
#pragma once

#include "workers/relay/dial.h"

struct redial;

/* The server must agree to the version of HTTP that the client speaks. */
struct redial *redial_start(const struct site *site, bool is_http2, dial_done *done, void *context);

/* Takes NULL. */
void redial_cancel(struct redial *redial);
