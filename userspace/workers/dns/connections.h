/* In the worker, one sandbox's TCP clients. */
#pragma once

#include "workers/dns/resolver.h"

struct dns_connections {
    struct dns_resolver *resolver;

    /* Called when dns_connections_are_full() may have changed. */
    void (*on_change)(void *context);
    void *context;

    struct dns_connection *list;
    size_t count;
    size_t working; /* those with a query in flight */
    size_t queries;
};

/* Further clients wait in the listener's backlog. */
bool dns_connections_are_full(const struct dns_connections *connections);

/* With no descriptor to spare, the client is accepted and closed, and so fails at once. */
int dns_connections_accept(struct dns_connections *connections, int listener);
void dns_connections_clear(struct dns_connections *connections);
