/*
 * The DaemonSet's process. It stands between the cluster and the daemon, which therefore never
 * waits for the API server. One agent at a time serves a node; in a rollout the next one waits for
 * its turn with its copy of the cluster already made.
 */
#pragma once

#include "base/error.h"

struct kube_agent_options {
    const char *node;
    const char *namespace; /* its own, which holds the policies */
    const char *daemonset;
};

/* Returns after SIGTERM. If the DaemonSet has been deleted, it first frees the node and its pods.
 */
int kube_agent_run(const struct kube_agent_options *options, struct error *error);
