/* Which nodes have agents, and which have the selected pods. */
#pragma once

#include "cli/kubectl/node.h"
#include "cli/kubectl/options.h"

/* Whether the options select so much that it is cheaper to ask every node than to list the pods. */
bool discovery_selects_all(const struct plugin_options *options);

/*
 * Renews what `nodes` have from the API server, and leaves them alone if it fails. `unplaced` gets
 * the selected pods that have no node yet.
 */
int discovery_run(const struct plugin_options *options, struct node **nodes, struct pods *unplaced,
                  struct error *error);

/* For a command that listed no pods: adds those of the namespaces that have opted in. */
int discovery_add_enforced(const struct plugin_options *options, struct node **nodes,
                           struct pods *unplaced, struct error *error);

/* Adds every Linux node. */
int discovery_add_nodes(struct node **nodes, struct error *error);
