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

static void print_sandboxes(const json_t *sandboxes)
{
    AUTO_JSON json_t *rows = json_pack("[[s, s, s, s, s, s, s]]", "NAME", "KIND", "MODE", "RULES",
                                       "ALLOWED", "DENIED", "TARGET");
    const json_t *sandbox;
    size_t index;

    json_array_foreach(sandboxes, index, sandbox) {
        const json_t *totals = json_object_get(sandbox, "totals");

        json_array_append_new(rows, json_pack("[s, s, s, I, I, I, s]", json_text(sandbox, "name"),
                                              json_text(sandbox, "kind"), mode_of(sandbox),
                                              json_number_at(sandbox, "rule_count"),
                                              json_number_at(totals, "allowed"),
                                              json_number_at(totals, "denied"),
                                              json_text(sandbox, "target")));
    }
    output_table(rows, "");
}

static int list_main(int argc, char **argv)
{
    struct plain_line line = {.operands = 0};

    if (!request_parse_plain(&command_list, argc, argv, &line))
        return line.status;

    AUTO_JSON json_t *sandboxes = REQUEST("GET", "sandboxes");
    if (!sandboxes)
        return EXIT_FAILED;
    if (line.as_json)
        return output_json(sandboxes);
    print_sandboxes(sandboxes);
    return EXIT_DONE;
}

const struct command command_list = {
    .name = "list",
    .summary = "List the sandboxes",
    .help = "Usage: egressctl list [--json]\n"
            "\n"
            "Lists the sandboxes, oldest first.\n"
            "\n"
            "Options:\n"
            "  --json      print a JSON array\n"
            "  -h, --help  print this help\n"
            "\n"
            "Example:\n"
            "  sudo egressctl list --json | jq -r '.[].name'\n",
    .main = list_main,
};
