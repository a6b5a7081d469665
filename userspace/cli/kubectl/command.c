#include "cli/kubectl/command.h"

#include "base/alloc.h"
#include "cli/control_view.h"
#include "cli/output.h"
#include "events/text.h"

int plugin_parse_none(struct plugin_options *options, char **words, int count, struct error *error)
{
    (void)options;
    return count ? error_set(error, -EINVAL, "unexpected argument '%s'", words[0]) : 0;
}

int plugin_parse_pod(struct plugin_options *options, char **words, int count, struct error *error)
{
    if (!count)
        return 0;
    return plugin_parse_none(options, words + 1, count - 1, error)
               ?: plugin_options_take_pod(options, words[0], error);
}

int plugin_failed(struct fleet *fleet, int code, const struct error *error)
{
    AUTO_JSON json_t *failure = output_describe_error(code, error->text), *nodes = json_array();
    AUTO_FREE char *message = text_escape(error->text);

    if (fleet_report(fleet, nodes))
        json_object_set(failure, "nodes", nodes);
    log_message("%s", message);
    if (fleet->cluster->options.as_json)
        output_json(failure);
    return EXIT_FAILED;
}

json_t *plugin_ask_pod(const struct cluster *cluster, const char *verb,
                       const struct node_request *request)
{
    CLEANUP(fleet_clear) struct fleet fleet = {.cluster = cluster, verb, *request, REACH_PODS};
    struct error error;
    int result = fleet_open(&fleet, &error);

    if (result < 0) {
        plugin_failed(&fleet, result, &error);
        return NULL;
    }
    fleet_finish(&fleet);
    result = error_set(&error, -ENOENT, "no pod %s/%s is running", cluster->options.namespace,
                       request->pod);
    for (const struct node *node = fleet.nodes; node; node = node->hh.next) {
        if (node->fault)
            result = error_set(&error, node->code, "this failed for %s/%s",
                               cluster->options.namespace, request->pod);
        else if (json_array_size(node->results))
            return json_incref(json_array_get(node->results, 0));
    }
    plugin_failed(&fleet, result, &error);
    return NULL;
}

int plugin_print_reply(const struct cluster *cluster, const json_t *reply, const char *key,
                       void (*print)(const json_t *))
{
    AUTO_JSON json_t *shown = node_item_for_people(reply, key), *all = json_pack("[O]", shown);

    json_object_set(shown, "name", json_object_get(shown, key));
    if (!json_text(shown, "rule"))
        json_object_set_new(shown, "rule", json_string(""));
    control_view_warnings(all);
    if (cluster->options.as_json)
        return output_json(reply);
    print(shown);
    return EXIT_DONE;
}

bool plugin_report_lines(struct fleet *fleet)
{
    AUTO_JSON json_t *failures = json_array();
    const bool is_failing = fleet_report(fleet, failures);

    for (size_t i = 0; fleet->cluster->options.as_json && i < json_array_size(failures); i++)
        output_json(json_array_get(failures, i));
    return is_failing;
}
