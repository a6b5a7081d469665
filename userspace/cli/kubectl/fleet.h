/* One request, put to many nodes side by side. One that follows is put again after each break. */
#pragma once

#include "cli/kubectl/cluster.h"
#include "cli/kubectl/node.h"

enum fleet_reach {
    REACH_PODS,   /* the nodes that have a selected pod now */
    REACH_AGENTS, /* every one, since it may have had such a pod, or may get one */
};

/* Fill in the first four. */
struct fleet {
    const struct cluster *cluster;
    const char *verb;
    struct node_request request; /* borrows what it points to */
    enum fleet_reach reach;

    struct node *nodes;
    struct pods unplaced;
    uint64_t refresh_ns, pause_ns;
};

/* Finds the nodes, and queues them. */
int fleet_open(struct fleet *fleet, struct error *error);

/* Waits for up to `wait_ms`, and takes what comes. Returns whether any node is still to answer. */
bool fleet_step(struct fleet *fleet, int wait_ms);

/* Until every node has answered or failed. */
void fleet_finish(struct fleet *fleet);

/*
 * The node with the oldest event, or NULL if there is none, or if `in_order` and a node may still
 * send an older one. fleet_drop_event() goes on to its next.
 */
struct node *fleet_next_event(const struct fleet *fleet, bool in_order);
void fleet_drop_event(struct fleet *fleet, struct node *node);

/* Asks one node for one thing, and waits. `result` gets its only reply. Any thread may call this.
 */
int fleet_ask_one(const struct cluster *cluster, const char *node, const char *agent,
                  const char *verb, const struct node_request *request, json_t **result,
                  struct error *error);

/*
 * Names on standard error each node that has newly failed or come back, and adds the failures to
 * `failures` unless that is NULL. Returns whether any node is failing.
 */
bool fleet_report(struct fleet *fleet, json_t *failures);

void fleet_clear(struct fleet *fleet);
