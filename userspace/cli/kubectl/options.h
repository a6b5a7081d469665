/* The command line of `kubectl egressctl`. As with kubectl, an option may come before the command.
 */
#pragma once

#include "cli/node/protocol.h"

/* What a command takes, beside kubectl's own options. */
enum takes {
    TAKES_JSON = 1 << 0,
    TAKES_LABELS = 1 << 1,
    TAKES_ALL = 1 << 2,
    TAKES_SANDBOX = 1 << 3,
    TAKES_FOLLOW = 1 << 4,
    TAKES_HISTORY = 1 << 5, /* --since and --summary */
    TAKES_BODY = 1 << 6,
    TAKES_FOR = 1 << 7,
    TAKES_AUTHOR = 1 << 8,
    TAKES_NAMESPACE = 1 << 9,
};

/* Starts zeroed. */
struct plugin_options {
    struct strings kubectl; /* the options that are passed on to it */
    char *namespace;        /* NODE_ALL_NAMESPACES for -A, and NULL for the context's */
    const char *home;       /* the namespace of the agents */
    int timeout_ms;
    struct node_request request;
    bool as_json, wants_summary, wants_help, wants_version;
    char **words; /* the command, and then its arguments, up to a NULL */
    int word_count;
    uint64_t given;
};

int plugin_options_parse(struct plugin_options *options, int argc, char **argv,
                         struct error *error);

/* Fails if an option was given that the command does not take. */
int plugin_options_check(const struct plugin_options *options, enum takes takes,
                         struct error *error);

/* `word` is POD or NAMESPACE/POD. */
int plugin_options_take_pod(struct plugin_options *options, const char *word, struct error *error);

/* Asks kubectl for the context's namespace, unless one was given. */
int plugin_options_settle_namespace(struct plugin_options *options, struct error *error);

bool plugin_options_are_for_cluster(const struct plugin_options *options);

/* "kubectl", `words` split at spaces, and the user's options for it. */
struct strings plugin_options_kubectl(const struct plugin_options *options, const char *words);

/* Whether the environment or the kubeconfig names a proxy to the API server. */
bool plugin_options_have_proxy(const struct plugin_options *options);
