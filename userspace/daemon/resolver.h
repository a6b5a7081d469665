/* Joins sandboxes to the one DNS worker. */
#pragma once

#include "daemon/sandbox.h"

int resolver_open(struct error *error);
void resolver_close(void);
struct lookup_service *resolver_service(void);

/* The two functions of a backend's owner. Lookups wait until the sandbox has a generation. */
int resolver_serve(void *context, const struct dns_listeners *listeners, const char *resolv_conf,
                   struct error *error);
void resolver_stop(void *context);

/* In a task: waits until the worker has forgotten the answers that it was told to. */
void resolver_sync(void);

const struct histogram *resolver_latency(void);
