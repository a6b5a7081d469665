/* `lockdown` and `unlock`. */
#include "base/alloc.h"
#include "cli/control_view.h"
#include "cli/kubectl/command.h"
#include "cli/kubectl/discovery.h"
#include "cli/output.h"
#include "events/text.h"

static bool has_result(const struct node *node, const struct pod *pod)
{
    const json_t *result;
    size_t index;

    json_array_foreach(node->results, index, result)
        if (json_has_text(result, "pod_uid", pod->uid))
            return true;
    return false;
}

static void add_missed(json_t *results, const struct pod *pod, const char *node, const char *why)
{
    const size_t length = strcspn(pod->name, "/");
    json_t *result = output_describe_error(-ENOENT, why);

    json_object_update_new(result, json_pack("{s:s%, s:s, s:s*}", "namespace", pod->name, length,
                                             "pod", pod->name + length + 1, "node", node));
    json_array_append_new(results, result);
}

/* A selected pod that has no sandbox can send now, or will when it starts. */
static json_t *gather(const struct fleet *fleet, bool locks)
{
    json_t *results = json_array();

    for (const struct node *node = fleet->nodes; node; node = node->hh.next) {
        json_array_extend(results, node->results);
        for (size_t i = 0; locks && !node->fault && i < node->pods.count; i++)
            if (!has_result(node, &node->pods.items[i]))
                add_missed(
                    results, &node->pods.items[i], node->name,
                    "it has no sandbox: it has not started, or its namespace has not opted in");
    }
    for (size_t i = 0; locks && i < fleet->unplaced.count; i++)
        add_missed(results, &fleet->unplaced.items[i], NULL, "it has no node yet");
    return results;
}

/* Returns whether it is in the state that was asked for. */
static bool print_result(const struct cluster *cluster, const json_t *result, bool locks)
{
    const json_t *locked = json_object_get(result, "locked");
    AUTO_JSON json_t *shown = node_item_for_people(result, "name"), *all = json_pack("[O]", shown);

    if (!json_is_boolean(locked) || json_is_true(locked) != locks) {
        AUTO_FREE char *why = text_escape(json_text(json_object_get(result, "error"), "message")
                                              ?: json_text(result, "warning"));

        log_message("%s is NOT %s: %s", json_text(shown, "name"),
                    locks ? "locked down" : "unlocked", why);
        return false;
    }
    control_view_warnings(all);
    if (!cluster->options.as_json)
        control_view_lock(shown);
    return true;
}

static void name_unreached(const struct fleet *fleet, bool locks)
{
    const char *state = locks ? "locked down" : "unlocked";

    for (const struct node *node = fleet->nodes; node; node = node->hh.next) {
        for (size_t i = 0; node->fault && i < node->pods.count; i++)
            if (!has_result(node, &node->pods.items[i]))
                log_message("%s on %s may NOT be %s", node->pods.items[i].name, node->name, state);
        if (node->fault && !node->pods.count)
            log_message("the pods on %s may NOT be %s", node->name, state);
    }
}

/* A large cluster's pods take long to list, so that comes after its lockdown. */
static bool list_enforced(struct fleet *fleet)
{
    const struct plugin_options *options = &fleet->cluster->options;
    struct error error;

    if (!discovery_selects_all(options) ||
        discovery_add_enforced(options, &fleet->nodes, &fleet->unplaced, &error) == 0)
        return true;

    AUTO_FREE char *why = text_escape(error.text);

    log_message("cannot tell whether a pod was missed: %s", why);
    return false;
}

static int run(const struct cluster *cluster, const char *verb)
{
    const bool locks = string_equal(verb, "lockdown");
    CLEANUP(fleet_clear)
    struct fleet fleet = {.cluster = cluster, verb, cluster->options.request, REACH_PODS};
    struct error error;
    const int result = fleet_open(&fleet, &error);

    if (result < 0)
        return plugin_failed(&fleet, result, &error);
    fleet_finish(&fleet);

    const bool knows_pods = !locks || list_enforced(&fleet);
    AUTO_JSON json_t *results = gather(&fleet, locks);
    AUTO_FREE char *scope = cluster_describe_scope(cluster);
    const size_t count = json_array_size(results);
    size_t done = 0;

    for (size_t i = 0; i < count; i++)
        done += print_result(cluster, json_array_get(results, i), locks);
    fflush(stdout);

    const bool is_complete = !fleet_report(&fleet, results) && done == count && knows_pods;

    if (is_complete && !count)
        return plugin_failed(
            &fleet, error_set(&error, -ENOENT, "no pod with a sandbox matches in %s", scope),
            &error);
    name_unreached(&fleet, locks);
    if (!is_complete && locks)
        log_message("the lockdown is NOT complete: it holds %zu pod%s. The label "
                    "egressctl/lockdown=true on a pod or its namespace also reaches a node when it "
                    "returns, and a pod when it starts",
                    done, output_plural((long long)done));
    if (cluster->options.as_json)
        output_json(results);
    return is_complete ? EXIT_DONE : EXIT_FAILED;
}

static int parse(struct plugin_options *options, char **words, int count, struct error *error)
{
    const struct node_request *request = &options->request;

    if ((count > 0) + (request->labels.count > 0) + request->is_for_all != 1)
        return error_set(error, -EINVAL, "give a pod, --label or --all, and only one of them");
    return plugin_parse_pod(options, words, count, error);
}

#define OPTIONS_HELP                                                                                    \
    "Options:\n" LABEL_HELP                                                                             \
    "  --all                       every pod of the namespace, or with -A of the cluster\n" AUTHOR_HELP \
        JSON_HELP COMMON_OPTIONS_HELP

const struct plugin_command plugin_lockdown = {
    "lockdown",
    "Deny everything now",
    "Usage: kubectl egressctl lockdown POD|--label K=V|--all [OPTIONS]\n"
    "\n"
    "Denies everything at once, until 'unlock'. It exits with 1, and names them, if it missed\n"
    "a node or a selected pod. To hold later pods too, use the label egressctl/lockdown=true.\n"
    "\n" OPTIONS_HELP "\n"
    "Example:\n"
    "  kubectl egressctl lockdown -A -l tenant=acme\n",
    "lockdown",
    TAKES_NAMESPACE | TAKES_JSON | TAKES_LABELS | TAKES_ALL | TAKES_AUTHOR,
    parse,
    run,
};

const struct plugin_command plugin_unlock = {
    "unlock",
    "Lift a lockdown",
    "Usage: kubectl egressctl unlock POD|--label K=V|--all [OPTIONS]\n"
    "\n"
    "Lets the pods' policies apply again, unless the label egressctl/lockdown holds them.\n"
    "\n" OPTIONS_HELP "\n"
    "Example:\n"
    "  kubectl egressctl unlock agents/coder\n",
    "unlock",
    TAKES_NAMESPACE | TAKES_JSON | TAKES_LABELS | TAKES_ALL | TAKES_AUTHOR,
    parse,
    run,
};
