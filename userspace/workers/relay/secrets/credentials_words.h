/* The names and words by which a credential is known. Letter case never counts. */
#pragma once

#include "workers/relay/stage.h"

/* If a value may go into a field of this name: that name, in lower case. Else NULL. */
const char *words_key_field(struct span name);

/* Whether a server may take a credential from it. That is true of far more fields. */
bool words_is_credential_field(struct span name);

/* If a server may take a credential from a query parameter so named: a static name for it. */
const char *words_credential_parameter(struct span name, const char *host, bool is_download);

/* Whether the key follows this part of a WebSocket's subprotocol. */
bool words_is_credential_label(struct span label);

/* Whether a key as it stands comes after this scheme. Basic is not one. */
bool words_is_key_scheme(struct span scheme);

/* Whether it is what clients put in the other half of Basic, beside a key. */
bool words_is_basic_filler(struct span text);

/* Whether a user name looks like a person's or a robot's, and not like a key. */
bool words_is_login(struct span user);

/* Whether a cookie belongs to a CDN or a load balancer, and so stands for no account. */
bool words_is_routing_cookie(struct span name);
