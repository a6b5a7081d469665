/* In the worker, one sandbox's listeners. Each turn of the loop serves a bounded share of each. */
#pragma once

#include "workers/dns/listeners.h"
#include "workers/dns/resolver.h"

struct dns_server;

/* Takes the listeners, also when it fails and returns NULL. */
struct dns_server *dns_server_open(struct dns_hub *hub, const struct dns_order *order,
                                   const struct dns_listeners *listeners);
void dns_server_flush(struct dns_server *server);
void dns_server_close(struct dns_server *server);
