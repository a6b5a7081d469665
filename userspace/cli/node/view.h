/* A node's answer to the verb "view". */
#pragma once

#include "cli/node/scope.h"

/* Prints every line but the last. */
int node_view(const struct node_scope *scope, const char *user, struct error *error);

/* Prints the line {key: value}. */
void node_view_send(const char *key, json_t *value);
