#include "cli/kubectl/command.h"
#include "cli/output.h"

static int parse(struct plugin_options *options, char **words, int count, struct error *error)
{
    string_set(&options->namespace, NODE_ALL_NAMESPACES);
    return plugin_parse_none(options, words, count, error);
}

static bool has_agent(const struct fleet *fleet)
{
    for (const struct node *node = fleet->nodes; node; node = node->hh.next)
        if (node->agent)
            return true;
    return false;
}

static int run(const struct cluster *cluster, const char *verb)
{
    CLEANUP(fleet_clear)
    struct fleet fleet = {.cluster = cluster, verb, cluster->options.request, REACH_AGENTS};
    AUTO_JSON json_t *results = json_array();
    struct error error;
    const int result = fleet_open(&fleet, &error);

    if (result < 0)
        return plugin_failed(&fleet, result, &error);
    if (!has_agent(&fleet))
        return plugin_failed(
            &fleet,
            error_set(&error, -ENOENT,
                      "no agent runs in the namespace %s: install egressctl again, or run "
                      "'egressctl kube-agent --uninstall' on each node",
                      cluster->options.home),
            &error);
    fleet_finish(&fleet);
    for (const struct node *node = fleet.nodes; node; node = node->hh.next) {
        if (node->state != NODE_DONE)
            continue;
        json_array_append_new(results,
                              json_pack("{s:s, s:b}", "node", node->name, "uninstalled", true));
        if (!cluster->options.as_json)
            printf("%s: uninstalled, and its pods are free\n", node->name);
    }
    fflush(stdout);

    const bool is_failing = fleet_report(&fleet, results);

    log_message(is_failing
                    ? "the uninstall is NOT complete: repeat it before you delete the DaemonSet"
                    : "now remove the manifests, with 'helm uninstall' or 'kubectl delete -k'; "
                      "an agent that starts anew enforces its node again");
    if (cluster->options.as_json)
        output_json(results);
    return is_failing ? EXIT_FAILED : EXIT_DONE;
}

const struct plugin_command plugin_uninstall = {
    "uninstall",
    "Free every pod on every node, before removing egressctl",
    "Usage: kubectl egressctl uninstall [OPTIONS]\n"
    "\n"
    "Takes the plugin out of each node's CNI chain, and FREES ALL PODS, the locked ones too.\n"
    "Remove the manifests afterwards. It is always for the whole cluster, so it takes no -n.\n"
    "\n"
    "Options:\n" JSON_HELP CLUSTER_OPTIONS_HELP "\n"
    "Example:\n"
    "  kubectl egressctl uninstall && helm uninstall -n egressctl egressctl\n",
    "uninstall",
    TAKES_JSON,
    parse,
    run,
};
