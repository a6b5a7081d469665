/* The commands of `kubectl egressctl`, and what they share. main.c has the table. */
#pragma once

#include "cli/command.h"
#include "cli/kubectl/fleet.h"

/* The options of every command, to end its help. */
#define CLUSTER_OPTIONS_HELP                                                                       \
    "  --egressctl-namespace NAME  where the agents are ($EGRESSCTL_NAMESPACE, or egressctl)\n"    \
    "  --request-timeout DURATION  how long a node may take to answer (30s)\n"                     \
    "  --kubeconfig, --context, --as and the like are as for kubectl\n"
#define COMMON_OPTIONS_HELP                                                                        \
    "  -n, --namespace NAME        the pods' namespace, in place of the context's\n"               \
    "  -A, --all-namespaces        every namespace\n" CLUSTER_OPTIONS_HELP
#define LABEL_HELP "  -l, --label K=V             the pods with this label; repeats\n"
#define JSON_HELP "  --json                      print JSON\n"
#define FOR_HELP "  --for DURATION              such as 30s, 10m, 1h30m or 2d\n"
#define AUTHOR_HELP                                                                                \
    "  --by NAME                   a name for the event, beside your verified one\n"               \
    "  --reason TEXT               why, for the event\n"

struct plugin_command {
    const char *name, *summary, *help;
    const char *verb; /* the right that it needs */
    enum takes takes;

    /* Takes the words after its name into the options. A failure is bad usage. */
    int (*parse)(struct plugin_options *options, char **words, int count, struct error *error);
    /* The cluster is open. Returns the exit status. */
    int (*run)(const struct cluster *cluster, const char *verb);
};

extern const struct plugin_command plugin_events, plugin_pending, plugin_approve, plugin_reject,
    plugin_grant, plugin_lockdown, plugin_unlock, plugin_status, plugin_watch, plugin_uninstall;

/* For a command that takes no word, and for one that may be given a pod. */
int plugin_parse_none(struct plugin_options *options, char **words, int count, struct error *error);
int plugin_parse_pod(struct plugin_options *options, char **words, int count, struct error *error);

/* Prints the failure, with "nodes" in its JSON for those that did not answer. Returns EXIT_FAILED.
 */
int plugin_failed(struct fleet *fleet, int code, const struct error *error);

/* Puts the request to the node of the pod that it names. NULL once it has printed the failure. */
json_t *plugin_ask_pod(const struct cluster *cluster, const char *verb,
                       const struct node_request *request);

/* Prints the reply to a change as `print` does, or as JSON. `key` has the sandbox's name. */
int plugin_print_reply(const struct cluster *cluster, const json_t *reply, const char *key,
                       void (*print)(const json_t *));

/* Of a follower: prints the failures that are new, under --json as lines too. */
bool plugin_report_lines(struct fleet *fleet);
