/* The changes that `kubectl egressctl` makes on a node. */
#pragma once

#include "cli/node/scope.h"

/*
 * Adds a reply to `results` for each sandbox. Where a lockdown or an unlock fails for one, its
 * reply has an "error" and the others go on.
 */
int node_change(const struct node_scope *scope, const char *verb, json_t *results,
                struct error *error);
