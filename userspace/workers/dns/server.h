/* In the worker, one sandbox's listeners. Each turn of the loop serves a bounded share of each. */
#pragma once

#include "workers/dns/resolver.h"

struct dns_server;

/* Takes the listeners that came with the order. Returns NULL if it cannot serve them. */
struct dns_server *dns_server_open(struct dns_hub *hub, const struct dns_order *order, int *fds,
                                   size_t fd_count);
void dns_server_flush(struct dns_server *server);
void dns_server_close(struct dns_server *server);
