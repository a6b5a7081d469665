/* The user's standing with the API server, and a request to one node's agent. */
#pragma once

#include "cli/kubectl/exec.h"
#include "cli/kubectl/options.h"

/* Starts zeroed. */
struct cluster {
    struct plugin_options options;
    char *user;            /* empty if no admission policy would verify it */
    bool execs_by_kubectl; /* a process for each node, where only that passes the user's proxy */
};

/*
 * Logs in, and checks that the user may do `verb` and that the admission policy is in force. The
 * API server decides anew on each request; this only turns a thousand refusals into one.
 */
int cluster_open(struct cluster *cluster, const char *verb, struct error *error);

/* `agent` is the name of a pod of the DaemonSet. Any thread may call this. */
int cluster_ask(const struct cluster *cluster, const char *agent, const char *verb,
                const struct node_request *request, struct exec **exec, struct error *error);

/* "the namespace NAME" or "any namespace". The caller frees it. */
char *cluster_describe_scope(const struct cluster *cluster);
