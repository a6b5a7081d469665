#include "base/alloc.h"
#include "cli/kubectl/command.h"
#include "cli/kubectl/discovery.h"
#include "cli/output.h"
#include "cli/status_view.h"

static json_t *describe_node(const struct node *node)
{
    json_t *item =
        node->fault ? node_describe_failure(node) : json_pack("{s:s}", "node", node->name);
    uint64_t locked = 0, allowed = 0, denied = 0;
    const json_t *sandbox;
    size_t index;

    json_object_set_new(item, "agent", json_string(node->agent) ?: json_null());
    if (node->state != NODE_DONE)
        return item;
    json_array_foreach(node->sandboxes, index, sandbox) {
        locked += json_is_true(json_object_get(sandbox, "locked"));
        allowed += (uint64_t)json_number_at(json_object_get(sandbox, "totals"), "allowed");
        denied += (uint64_t)json_number_at(json_object_get(sandbox, "totals"), "denied");
    }
    json_object_update_new(item, json_pack("{s:O*, s:I, s:I, s:I, s:I}", "sandboxes",
                                           node->sandboxes, "locked", (json_int_t)locked, "waiting",
                                           (json_int_t)json_array_size(node->requests), "allowed",
                                           (json_int_t)allowed, "denied", (json_int_t)denied));
    return item;
}

static json_t *row_of(const json_t *item)
{
    if (!json_object_get(item, "sandboxes"))
        return json_pack("[s, s]", json_text(item, "node"),
                         json_text(item, "agent") ? "NO ANSWER" : "NO AGENT");
    return json_pack("[s, s, I, I, I, I, I]", json_text(item, "node"), json_text(item, "agent"),
                     (json_int_t)json_array_size(json_object_get(item, "sandboxes")),
                     json_number_at(item, "locked"), json_number_at(item, "waiting"),
                     json_number_at(item, "allowed"), json_number_at(item, "denied"));
}

static int by_name(const struct node *a, const struct node *b)
{
    return strcmp(a->name, b->name);
}

static int show_nodes(const struct cluster *cluster, const char *verb)
{
    CLEANUP(fleet_clear)
    struct fleet fleet = {.cluster = cluster, verb, cluster->options.request, REACH_AGENTS};
    AUTO_JSON json_t *items = json_array();
    AUTO_JSON json_t *rows = json_pack("[[s, s, s, s, s, s, s]]", "NODE", "AGENT", "PODS", "LOCKED",
                                       "WAITING", "ALLOWED", "DENIED");
    struct error error;

    fleet.request.wants_sandboxes = fleet.request.wants_requests = true;

    int result = fleet_open(&fleet, &error);

    /* A tenant may not list nodes, and sees those that have an agent or one of its pods. */
    if (result == 0 && !discovery_selects_all(&cluster->options) &&
        (result = discovery_add_nodes(&fleet.nodes, &error)) == -EPERM)
        result = 0;
    if (result < 0)
        return plugin_failed(&fleet, result, &error);
    fleet_finish(&fleet);
    HASH_SORT(fleet.nodes, by_name);
    for (const struct node *node = fleet.nodes; node; node = node->hh.next) {
        json_t *item = describe_node(node);

        json_array_append_new(rows, row_of(item));
        json_array_append_new(items, item);
    }
    if (cluster->options.as_json)
        output_json(items);
    else
        output_table(rows, "");
    fflush(stdout);
    return fleet_report(&fleet, NULL) ? EXIT_FAILED : EXIT_DONE;
}

static int run(const struct cluster *cluster, const char *verb)
{
    struct node_request request = cluster->options.request;

    if (!request.pod)
        return show_nodes(cluster, verb);
    request.wants_status = true;

    AUTO_JSON json_t *status = plugin_ask_pod(cluster, verb, &request);

    if (!status)
        return EXIT_FAILED;
    if (cluster->options.as_json)
        return output_json(status);
    status_view_print(status);
    return EXIT_DONE;
}

const struct plugin_command plugin_status = {
    "status",
    "Show one pod, or sum up the nodes",
    "Usage: kubectl egressctl status [POD] [OPTIONS]\n"
    "\n"
    "Shows a pod's policy, counters, grants and traffic. With no pod, it prints a line for\n"
    "each node, and names those that have no agent or do not answer.\n"
    "\n"
    "Options:\n" LABEL_HELP JSON_HELP COMMON_OPTIONS_HELP "\n"
    "Example:\n"
    "  kubectl egressctl status -A\n",
    "view",
    TAKES_NAMESPACE | TAKES_JSON | TAKES_LABELS,
    plugin_parse_pod,
    run,
};
