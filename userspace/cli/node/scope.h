/* What a request of `kubectl egressctl` may see and touch: pods of the namespace that was
 * authorized. */
#pragma once

#include "cli/node/protocol.h"

struct node_scope {
    const char *namespace; /* or NODE_ALL_NAMESPACES */
    const struct node_request *request;
    int patience_ms; /* for the daemon's list, or 0 for the usual */
};

/* Of a sandbox as the API lists it, or NULL. */
const char *node_scope_pod_uid(const json_t *sandbox);

/* `item` is a sandbox, a request or an event. */
bool node_scope_takes(const struct node_scope *scope, const json_t *item);

/* The daemon's list at `path`, less what the scope does not take. */
int node_scope_list(const struct node_scope *scope, const char *path, json_t **list,
                    struct error *error);

/* The one sandbox that is meant, or with an id the request that waits. Otherwise -ENOENT. */
int node_scope_find_sandbox(const struct node_scope *scope, json_t **sandbox, struct error *error);
int node_scope_find_request(const struct node_scope *scope, json_t **request, struct error *error);
