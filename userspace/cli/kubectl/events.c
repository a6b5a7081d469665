#include <poll.h>

#include "base/alloc.h"
#include "cli/event_view.h"
#include "cli/kubectl/command.h"
#include "cli/output.h"
#include "events/summary.h"

#define STEP_MS 1000
#define EVENTS_AT_A_TIME 4096

static void take_event(const struct plugin_options *options, const struct node *node,
                       json_t *groups, bool in_colour)
{
    AUTO_JSON json_t *event = options->as_json && !options->wants_summary
                                  ? json_incref(node->event)
                                  : node_item_for_people(node->event, "sandbox");
    AUTO_FREE char *command =
        xasprintf("kubectl egressctl -n %s", json_text(event, "namespace") ?: "");

    if (options->wants_summary)
        summary_add(groups, event);
    else if (options->as_json)
        output_json(event);
    else
        event_view_print(event, node->event_has_ended ? NULL : command, in_colour);
}

static int print_summary(struct fleet *fleet, json_t *groups)
{
    AUTO_JSON json_t *rows = summary_rows(groups);
    const bool is_failing = fleet_report(fleet, rows);

    if (fleet->cluster->options.as_json)
        output_json(rows);
    else
        event_view_print_summary(groups, false);
    return is_failing ? EXIT_FAILED : EXIT_DONE;
}

static int run(const struct cluster *cluster, const char *verb)
{
    const struct plugin_options *options = &cluster->options;
    CLEANUP(fleet_clear)
    struct fleet fleet = {.cluster = cluster, verb, options->request, REACH_AGENTS};
    AUTO_JSON json_t *groups = json_object();
    const bool in_colour = event_view_wants_colour();
    struct error error;

    fleet.request.wants_events = true;

    const int result = fleet_open(&fleet, &error);

    if (result < 0)
        return plugin_failed(&fleet, result, &error);
    while (fleet_step(&fleet, fleet_next_event(&fleet, true) ? 0 : STEP_MS)) {
        struct node *node;

        for (int i = 0; i < EVENTS_AT_A_TIME && (node = fleet_next_event(&fleet, true)); i++) {
            take_event(options, node, groups, in_colour);
            fleet_drop_event(&fleet, node);
        }
        if (!options->wants_summary)
            plugin_report_lines(&fleet);
        if (fflush(stdout) != 0 || poll(&(struct pollfd){.fd = STDOUT_FILENO}, 1, 0) > 0)
            break;
    }
    if (options->wants_summary)
        return print_summary(&fleet, groups);
    return plugin_report_lines(&fleet) ? EXIT_FAILED : EXIT_DONE;
}

static int parse(struct plugin_options *options, char **words, int count, struct error *error)
{
    if (options->wants_summary && options->request.follows)
        return error_set(error, -EINVAL, "--summary needs an end, so it cannot --follow");
    return plugin_parse_pod(options, words, count, error);
}

const struct plugin_command plugin_events = {
    "events",
    "Print the pods' audit trail, merged from all nodes",
    "Usage: kubectl egressctl events [POD] [OPTIONS]\n"
    "\n"
    "Prints the events so far, oldest first. Those of pods that are gone are among them.\n"
    "\n"
    "Options:\n"
    "  -f, --follow                then wait for more, also across an agent's restart\n"
    "  --sandbox POD               the same as POD\n" LABEL_HELP
    "  --since T                   only those since a duration ago (10m) or an RFC 3339 time\n"
    "  --summary                   each destination's count and the rule that would allow it\n" JSON_HELP
        COMMON_OPTIONS_HELP "\n"
    "Example:\n"
    "  kubectl egressctl events -A --follow --since 10m\n",
    "view",
    TAKES_NAMESPACE | TAKES_JSON | TAKES_LABELS | TAKES_SANDBOX | TAKES_FOLLOW | TAKES_HISTORY,
    parse,
    run,
};
