#include <getopt.h>

#include "base/bytes.h"
#include "cli/output.h"
#include "cli/request.h"

static const char *mode_of(const json_t *sandbox)
{
    if (json_is_true(json_object_get(sandbox, "locked")))
        return "locked";
    if (json_object_get(sandbox, "lease") && json_number_at(sandbox, "lease") == 0)
        return "ended";
    return json_text(sandbox, "damage") ? "damaged" : json_text(sandbox, "mode");
}

/* What its platform calls it, or NULL. */
static json_t *workload_of(const json_t *sandbox)
{
    if (json_text(sandbox, "pod") && json_text(sandbox, "namespace"))
        return json_sprintf("%s/%s", json_text(sandbox, "namespace"), json_text(sandbox, "pod"));
    return json_incref(json_object_get(sandbox, "container_name"));
}

/* The column comes last, and only where a sandbox has something for it. */
static void add_workloads(json_t *rows, const json_t *sandboxes)
{
    AUTO_JSON json_t *cells = json_pack("[s]", "WORKLOAD");
    const json_t *sandbox;
    bool has_any = false;
    size_t index;

    json_array_foreach(sandboxes, index, sandbox) {
        json_t *name = workload_of(sandbox);

        has_any |= name != NULL;
        json_array_append_new(cells, name ?: json_string("-"));
    }
    for (size_t i = 0; has_any && i < json_array_size(rows); i++)
        json_array_append(json_array_get(rows, i), json_array_get(cells, i));
}

static void print_sandboxes(const json_t *sandboxes)
{
    AUTO_JSON json_t *rows = json_pack("[[s, s, s, s, s, s, s, s, s]]", "NAME", "KIND", "MODE",
                                       "RULES", "ALLOWED", "DENIED", "TARGET", "SENT", "RECEIVED");
    json_t *sandbox;
    size_t index;

    json_array_foreach(sandboxes, index, sandbox) {
        const json_t *totals = json_object_get(sandbox, "totals");
        const struct bytes_text sent = bytes_format((uint64_t)json_number_at(totals, "sent_bytes"));
        const struct bytes_text received =
            bytes_format((uint64_t)json_number_at(totals, "received_bytes"));

        output_qualify(sandbox, "name");
        json_array_append_new(
            rows, json_pack("[s, s, s, I, I, I, s, s, s]", json_text(sandbox, "name"),
                            json_text(sandbox, "kind"), mode_of(sandbox),
                            json_number_at(sandbox, "rule_count"),
                            json_number_at(totals, "allowed"), json_number_at(totals, "denied"),
                            json_text(sandbox, "target"), sent.text, received.text));
    }
    add_workloads(rows, sandboxes);
    output_table(rows, "");
}

static int list(const struct event_filter *filter, bool as_json)
{
    AUTO_JSON json_t *sandboxes = request_filtered("sandboxes", filter);

    if (!sandboxes)
        return EXIT_FAILED;
    if (filter->labels.count && !json_array_size(sandboxes))
        log_message("no running sandbox has those labels");
    if (as_json)
        return output_json(sandboxes);
    print_sandboxes(sandboxes);
    return EXIT_DONE;
}

static int list_main(int argc, char **argv)
{
    static const struct option known[] = {
        {"label", required_argument, NULL, 'l'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    CLEANUP(event_filter_clear) struct event_filter filter = {0};
    bool as_json = false;
    struct error error;

    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (option == 'j')
            as_json = true;
        else if (option == 'h')
            return command_help(&command_list);
        else if (option != 'l')
            return command_bad_option(&command_list, option, argv);
        else if (sandbox_label_parse(&filter.labels, optarg, &error) < 0)
            return command_misuse(&command_list, "%s", error.text);
    }
    if (optind < argc)
        return command_misuse(&command_list, "unexpected argument '%s'", argv[optind]);
    return list(&filter, as_json);
}

const struct command command_list = {
    .name = "list",
    .summary = "List the sandboxes",
    .help = "Usage: egressctl list [--label K=V] [--json]\n"
            "\n"
            "Lists the sandboxes, oldest first.\n"
            "\n"
            "Options:\n"
            "  --label K=V  only those with this label; repeats\n"
            "  --json       print a JSON array\n"
            "  -h, --help   print this help\n"
            "\n"
            "Example:\n"
            "  egressctl list --json | jq -r '.[].name'\n",
    .main = list_main,
};
